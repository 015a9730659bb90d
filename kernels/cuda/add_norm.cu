// A branch's bias, LayerScale, drop path and residual sum fused with layer norm, and their gradients fused with the
// sums for all four vectors. Bound by memory: a row stays in registers, a pack to a thread, so each tensor is passed
// once.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/add_norm.h"

namespace tacit::cuda {
namespace {

// A block is [threads of a row, rows]. A row's threads are whole half-warps, as 384 channels make a warp and a half.
constexpr int most_threads = op::AddNorm::most_channels / pack_size, half_warp = warp_lanes / 2;

dim3 block_for(int64_t rows, int64_t channels) {
  const int64_t across = round_up(ceil_div(channels, pack_size), half_warp);
  if (2 * across > most_threads) return dim3(round_up(across, warp_lanes));
  const int64_t step = across % warp_lanes == 0 ? 1 : 2;  // The block must be whole warps.
  return dim3(across, std::clamp(round_up(rows, step), step, most_threads / across / step * step));
}

// Where the half-warps of a row meet. Each round has its own, so that one barrier a round is enough.
struct Rounds {
  float first[most_threads / half_warp][1], second[most_threads / half_warp][3];
};

// Every thread of the block takes part, and gets its row's sums.
template <int Count, int Room>
__device__ __forceinline__ void sum_over_row(float (&values)[Count], float (*shared)[Room]) {
  const unsigned parts = blockDim.x / half_warp;
  shared += threadIdx.y * parts;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const float part = warp_reduce<half_warp>(values[i], Add{});
    if (threadIdx.x % half_warp == 0) shared[threadIdx.x / half_warp][i] = part;
    values[i] = 0;
  }
  __syncthreads();
#pragma unroll 1
  for (unsigned part = 0; part < parts; ++part) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] += shared[part][i];
  }
}

__device__ __forceinline__ float sum_of(const Float8& a) {
  return ((a[0] + a[1]) + (a[2] + a[3])) + ((a[4] + a[5]) + (a[6] + a[7]));
}

__device__ __forceinline__ float dot(const Float8& a, const Float8& b) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) sum = fmaf(a[i], b[i], sum);
  return sum;
}

// This thread's pack of a row, which may lie outside the tensor. Then it reads zeros and writes nothing.
template <class Access>
class RowPack {
 public:
  using Fp32 = typename Access::Fp32;

  __device__ RowPack(int64_t row, int64_t rows, int64_t channels)
      : place_(place_in_row(row, channels, threadIdx.x * pack_size)), inside_(row < rows && place_.valid > 0) {}

  __device__ bool inside() const { return inside_; }

  // Zeros also for a tensor that is absent.
  template <class As>
  __device__ __forceinline__ typename As::Raw load(const In& tensor) const {
    return inside_ && tensor ? As::load(tensor, place_) : typename As::Raw{};
  }
  template <class As>
  __device__ __forceinline__ void store(const Out& tensor, const Float8& v) const {
    if (inside_ && tensor) As::store(tensor, place_, v);
  }

  // Takes the row's mean from `x`, whose elements outside the row stay 0. The whole block takes part.
  __device__ __forceinline__ void centre(Float8& x, float per_channel, Rounds& rounds) const {
    float total[] = {sum_of(x)};
    sum_over_row(total, rounds.first);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) x[i] = i < place_.valid ? x[i] - total[0] * per_channel : 0.F;
  }

 private:
  Place place_;
  bool inside_;
};

// This thread's pack of an optional vector with an element for each channel.
template <class Access>
__device__ __forceinline__ Float8 coefficients(const In& vector, int64_t channels, float absent = 0) {
  if (!vector) return {{absent, absent, absent, absent, absent, absent, absent, absent}};
  return RowPack<Access>(0, 1, channels).template load<typename Access::Fp32>(vector);
}

__device__ __forceinline__ float keep_of(const op::Branch& branch, int64_t row, bool inside) {
  return inside && branch.keep ? branch.keep.as<float>()[row / branch.tokens] : 1.F;
}

// `Access` is that of the 16-bit operands, if there are any.
template <class Access>
__global__ void __launch_bounds__(most_threads, 2) add_norm(op::AddNorm op, float epsilon, float per_channel) {
  using Fp32 = typename Access::Fp32;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const RowPack<Access> pack(row, op.rows, op.channels);
  Float8 x = pack.template load<Fp32>(op.x);
  if (op.branch.values) {
    const auto loaded = pack.template load<Access>(op.branch.values);
    const float keep = keep_of(op.branch, row, pack.inside());
    const Float8 bias = coefficients<Access>(op.branch.bias, op.channels);
    const Float8 scale = coefficients<Access>(op.branch.scale, op.channels, 1), values = Access::widen(loaded);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) x[i] = fmaf(keep * scale[i], values[i] + bias[i], x[i]);
    pack.template store<Fp32>(op.sum, x);
  }
  if (!op.y) return;

  const Float8 gamma = coefficients<Access>(op.gamma, op.channels), beta = coefficients<Access>(op.beta, op.channels);
  Rounds& rounds = *shared_memory<Rounds>();
  pack.centre(x, per_channel, rounds);
  float squares[] = {dot(x, x)};
  sum_over_row(squares, rounds.second);
  x *= 1 / sqrtf(squares[0] * per_channel + epsilon);
#pragma unroll
  for (int i = 0; i < pack_size; ++i) x[i] = fmaf(gamma[i], x[i], beta[i]);
  if (op.y.dtype == DType::f32) return pack.template store<Fp32>(op.y, x);
  pack.template store<Access>(op.y, x);
}

constexpr int summed_vectors = 4;

// dgamma, dbeta, dbias and dscale, or each block's share of them: [blocks, channels]. Null where one is not wanted.
struct ColumnSums {
  float* vectors[summed_vectors];
};

struct GradShared {
  Rounds rounds;
  Float8 packs[most_threads];
};

// Adds up the rows of the block. Every thread takes part.
__device__ __forceinline__ void write_share(const Float8& own, float* shares, int64_t channels, Float8* shared) {
  if (shares == nullptr) return;
  const int thread = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  shared[thread] = own;
  __syncthreads();
  for (int channel = thread; channel < channels; channel += blockDim.x * blockDim.y) {
    float sum = 0;
    for (unsigned row = 0; row < blockDim.y; ++row) {
      sum += shared[row * blockDim.x + channel / pack_size][channel % pack_size];
    }
    shares[blockIdx.x * channels + channel] = sum;
  }
  __syncthreads();
}

// A block on each multiprocessor strides through the rows. A thread keeps to its channels, and their sums in registers.
template <class Access>
__global__ void __launch_bounds__(most_threads, 1)
    add_norm_grad(op::AddNormGrad op, float epsilon, float per_channel, ColumnSums shares) {
  using Fp32 = typename Access::Fp32;
  GradShared& shared = *shared_memory<GradShared>();
  Float8 dgamma{}, dbeta{}, kept_sum{}, kept_values{};
  for (int64_t first = int64_t{blockIdx.x} * blockDim.y; first < op.rows; first += gridDim.x * blockDim.y) {
    const RowPack<Access> pack(first + threadIdx.y, op.rows, op.channels);
    Float8 g = pack.template load<Fp32>(op.dsum), u = pack.template load<Fp32>(op.sum);
    const auto loaded = pack.template load<Access>(op.branch.values);
    const float keep = keep_of(op.branch, first + threadIdx.y, pack.inside());
    if (op.dy) {
      Float8 dy = op.dy.dtype == DType::f32 ? pack.template load<Fp32>(op.dy)
                                            : Access::widen(pack.template load<Access>(op.dy));
      const Float8 gamma = coefficients<Access>(op.gamma, op.channels);
      pack.centre(u, per_channel, shared.rounds);
      Float8 du;
#pragma unroll
      for (int i = 0; i < pack_size; ++i) du[i] = gamma[i] * dy[i];
      float sums[] = {dot(u, u), sum_of(du), dot(du, u)};
      sum_over_row(sums, shared.rounds.second);
      // A row outside the tensor has no variance, and must add no NaN to the sums if epsilon is 0.
      const float inverse = pack.inside() ? 1 / sqrtf(sums[0] * per_channel + epsilon) : 0.F;
      const float mean = sums[1] * per_channel, along = sums[2] * per_channel * inverse;
      u *= inverse;
      dbeta += dy;
#pragma unroll
      for (int i = 0; i < pack_size; ++i) {
        dgamma[i] = fmaf(dy[i], u[i], dgamma[i]);
        g[i] += (du[i] - mean - along * u[i]) * inverse;
      }
    }
    pack.template store<Fp32>(op.dx, g);

    const Float8 scale = coefficients<Access>(op.branch.scale, op.channels, 1), values = Access::widen(loaded);
    g *= keep;
    kept_sum += g;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      kept_values[i] = fmaf(g[i], values[i], kept_values[i]);
      g[i] *= scale[i];
    }
    pack.template store<Access>(op.dbranch, g);
  }

  const Float8 bias = coefficients<Access>(op.branch.bias, op.channels);
  Float8 dbias = coefficients<Access>(op.branch.scale, op.channels, 1), dscale;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    dbias[i] *= kept_sum[i];
    dscale[i] = fmaf(bias[i], kept_sum[i], kept_values[i]);
  }
  write_share(dgamma, shares.vectors[0], op.channels, shared.packs);
  write_share(dbeta, shares.vectors[1], op.channels, shared.packs);
  write_share(dbias, shares.vectors[2], op.channels, shared.packs);
  write_share(dscale, shares.vectors[3], op.channels, shared.packs);
}

// The grid is [tiles of 32 channels, vectors], and the warps of a block divide the shares among them.
__global__ void add_shares(const float* shares, int blocks, int64_t channels, ColumnSums sums) {
  float* total = nullptr;
#pragma unroll
  for (unsigned v = 0; v < summed_vectors; ++v) total = v == blockIdx.y ? sums.vectors[v] : total;  // In registers.
  if (total == nullptr) return;
  const int64_t channel = thread_number();
  float sum = 0;
  if (channel < channels) {
    shares += int64_t{blockIdx.y} * blocks * channels + channel;
#pragma unroll 8
    for (int block = threadIdx.y; block < blocks; block += block_warps) sum += shares[block * channels];
  }
  float* shared = shared_memory<float>() + threadIdx.x;
  shared[threadIdx.y * warp_lanes] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || channel >= channels) return;
  for (int warp = 1; warp < block_warps; ++warp) sum += shared[warp * warp_lanes];
  total[channel] = sum;
}

Grid grad_grid(const op::AddNormGrad& op, const DeviceTraits& device) {
  const dim3 threads = block_for(op.rows, op.channels);
  const int64_t blocks = std::min<int64_t>(ceil_div(op.rows, threads.y), device.multiprocessors);
  return {dim3(std::max<int64_t>(blocks, 1)), threads, sizeof(GradShared)};
}

// The one 16-bit type among the operands, or else fp32.
DType narrowest(std::initializer_list<Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand && operand.dtype != DType::f32) return operand.dtype;
  }
  return DType::f32;
}

}  // namespace

void run(const op::AddNorm& op, const Launch& launch) {
  const dim3 threads = block_for(op.rows, op.channels);
  const Grid grid{dim3(ceil_div(op.rows, threads.y)), threads, sizeof(Rounds)};
  with_access(narrowest({op.branch.values, op.y}), op.channels, [&](auto access) {
    launch_kernel(add_norm<decltype(access)>, grid, launch, op, static_cast<float>(op.epsilon),
                  1 / static_cast<float>(op.channels));
  });
}

size_t scratch_bytes(const op::AddNormGrad& op, const DeviceTraits& device) {
  const int64_t blocks = grad_grid(op, device).blocks.x;
  return blocks > 1 ? summed_vectors * blocks * op.channels * sizeof(float) : 0;
}

void run(const op::AddNormGrad& op, const Launch& launch) {
  const Grid grid = grad_grid(op, launch.device);
  const int blocks = static_cast<int>(grid.blocks.x);
  const auto wanted = [](const Out& vector) { return vector ? vector.as<float>() : nullptr; };
  const ColumnSums sums{{wanted(op.dgamma), wanted(op.dbeta), wanted(op.dbias), wanted(op.dscale)}};
  auto* scratch = static_cast<float*>(launch.scratch);
  ColumnSums shares = sums;
  bool shared_out = false;
  for (int v = 0; v < summed_vectors; ++v) {
    if (blocks == 1 || sums.vectors[v] == nullptr) continue;
    shares.vectors[v] = scratch + v * blocks * op.channels;
    shared_out = true;
  }
  with_access(narrowest({op.dy, op.branch.values, op.dbranch}), op.channels, [&](auto access) {
    launch_kernel(add_norm_grad<decltype(access)>, grid, launch, op, static_cast<float>(op.epsilon),
                  1 / static_cast<float>(op.channels), shares);
  });
  if (!shared_out) return;
  const Grid tiles{dim3(ceil_div(op.channels, warp_lanes), summed_vectors), dim3(warp_lanes, block_warps),
                   block_threads * sizeof(float)};
  launch_kernel(add_shares, tiles, launch, scratch, blocks, op.channels, sums);
}

}  // namespace tacit::cuda
