// Max and mean pooling, with a thread for each pack of channels that it writes. Bound by memory:
// overlapping windows meet in the cache.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/gpu_fusions.h"
#include "kernels/ops/image.h"

namespace tacit::cuda {
namespace {

// A Window in 32 bits, as divisions by its sizes are in the inner loops. Only the offset of a row needs 64.
struct Sizes {
  int height, width, channels, packs, size, stride, pad, out_height, out_width;
};

Sizes sizes_of(const op::Window& w) {
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  return {narrow(w.height),   narrow(w.width),  narrow(w.channels), narrow(ceil_div(w.channels, pack_size)),
          narrow(w.size),     narrow(w.stride), narrow(w.pad),      narrow(w.out_height),
          narrow(w.out_width)};
}

// A block for each row of pixels, with no more warps than its packs keep busy.
Grid block_per_row(int64_t rows, int64_t packs) {
  const int64_t rounds = std::max<int64_t>(ceil_div(packs, block_threads), 1);
  return {dim3(packs > 0 ? rows : 0), dim3(round_up(ceil_div(packs, rounds), warp_lanes))};
}

__device__ __forceinline__ float sign_of(float x) { return x > 0 ? 1.F : x < 0 ? -1.F : 0.F; }

template <class Access, bool Signed>
__global__ void max_pool(op::MaxPool op, In gamma, Sizes s) {
  const int64_t image = blockIdx.x / s.out_height;
  const int top = static_cast<int>(blockIdx.x % s.out_height) * s.stride - s.pad;
  const int first_row = std::max(top, 0), end_row = std::min(top + s.size, s.height);

  for (int item = threadIdx.x; item < s.out_width * s.packs; item += blockDim.x) {
    const int out_column = item / s.packs, channel = item % s.packs * pack_size;
    const int left = out_column * s.stride - s.pad;
    const int first_column = std::max(left, 0), end_column = std::min(left + s.size, s.width);
    Float8 best, sign{};
    if constexpr (Signed) sign = Access::Fp32::load(gamma, place_in_row(0, s.channels, channel));
    int winner[pack_size];
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      sign[i] = sign_of(sign[i]);
      best[i] = sign[i] < 0 ? INFINITY : -INFINITY;  // With a sign of 0 the product is a NaN, which the first x beats.
      winner[i] = (first_row - top) * s.size + first_column - left;
    }
    for (int row = first_row; row < end_row; ++row) {
      const Place start = place_in_row((image * s.height + row) * s.width, s.channels, channel);
      const auto load = [&](int column) {
        return Access::load(op.x, {start.index + column * s.channels, start.valid});
      };
      const auto compare = [&](int column, const typename Access::Raw& raw) {
        const Float8 x = Access::widen(raw);
        const int position = (row - top) * s.size + column - left;
#pragma unroll
        for (int i = 0; i < pack_size; ++i) {
          const float rival = Signed ? sign[i] * x[i] : x[i], holder = Signed ? sign[i] * best[i] : best[i];
          // NOLINTNEXTLINE(misc-redundant-expression): std::isnan costs seven registers, and with them a block.
          const bool wins = !(rival <= holder) && best[i] == best[i];  // Larger, or the first NaN.
          best[i] = wins ? x[i] : best[i];
          winner[i] = wins ? position : winner[i];
        }
      };
      for_each_batched<std::min(Access::batch, 3)>(first_column, 1, end_column, load, compare);
    }
    const Place place = place_in_row(int64_t{blockIdx.x} * s.out_width + out_column, s.channels, channel);
    Access::store(op.y, place, best);
    if (!op.winner) continue;
    uint64_t bytes = 0;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) bytes |= static_cast<uint64_t>(winner[i]) << (8 * i);
    store_bytes<Access::whole>(op.winner, place, bytes);
  }
}

// The windows along one axis that hold an input position.
struct Covering {
  int first, end;
};

__device__ __forceinline__ Covering covering(int position, const Sizes& s, int windows) {
  const int padded = position + s.pad;
  return {std::max(padded - s.size + s.stride, 0) / s.stride, std::min(padded / s.stride + 1, windows)};
}

// Each input gathers from the windows that it won, so nothing is zeroed first or added atomically.
template <class Access>
__global__ void max_pool_grad(op::MaxPoolGrad op, Sizes s) {
  struct Loaded {
    typename Access::Raw dy;
    uint64_t winners;
  };
  const int64_t image = blockIdx.x / s.height;
  const int row = static_cast<int>(blockIdx.x % s.height);
  const Covering rows = covering(row, s, s.out_height);

  for (int item = threadIdx.x; item < s.width * s.packs; item += blockDim.x) {
    const int column = item / s.packs, channel = item % s.packs * pack_size;
    const Covering columns = covering(column, s, s.out_width);
    Float8 sum{};
    for (int out_row = rows.first; out_row < rows.end; ++out_row) {
      const Place start = place_in_row((image * s.out_height + out_row) * s.out_width, s.channels, channel);
      const auto load = [&](int out_column) {
        const Place place{start.index + out_column * s.channels, start.valid};
        return Loaded{Access::load(op.dy, place), load_bytes<Access::whole>(op.winner, place)};
      };
      const auto add = [&](int out_column, const Loaded& loaded) {
        const Float8 dy = Access::widen(loaded.dy);
        const int position = (row + s.pad - out_row * s.stride) * s.size + column + s.pad - out_column * s.stride;
        const uint32_t repeated = position * 0x01010101U;
        const uint64_t misses = loaded.winners ^ (uint64_t{repeated} << 32 | repeated);
#pragma unroll
        for (int i = 0; i < pack_size; ++i) {
          if (byte_of(misses, i) == 0) sum[i] += dy[i];
        }
      };
      for_each_batched<std::min(Access::batch, 2)>(columns.first, 1, columns.end, load, add);
    }
    Access::store(op.dx, place_in_row(int64_t{blockIdx.x} * s.width + column, s.channels, channel), sum);
  }
}

template <class Access>
__global__ void mean_pool(op::MeanPool op) {
  const int64_t packs = ceil_div(op.channels, pack_size);
  const int64_t image = thread_number() / packs, channel = thread_number() % packs * pack_size;
  if (image >= op.batch) return;
  Float8 sum{};
  const auto load = [&](int64_t pixel) {
    return Access::load(op.x, place_in_row(image * op.pixels + pixel, op.channels, channel));
  };
  const auto add = [&](int64_t /*pixel*/, const typename Access::Raw& raw) { sum += Access::widen(raw); };
  for_each_batched<2 * Access::batch>(int64_t{0}, int64_t{1}, op.pixels, load, add);
  sum *= 1 / static_cast<float>(op.pixels);
  Access::Fp32::store(op.y, place_in_row(image, op.channels, channel), sum);
}

// As in the forward pass, a thread serves all the pixels of its image.
template <class Access>
__global__ void mean_pool_grad(op::MeanPoolGrad op) {
  const int64_t packs = ceil_div(op.channels, pack_size);
  const int64_t image = thread_number() / packs, channel = thread_number() % packs * pack_size;
  if (image >= op.batch) return;
  Float8 dx = Access::Fp32::load(op.dy, place_in_row(image, op.channels, channel));
  dx *= 1 / static_cast<float>(op.pixels);
#pragma unroll 1
  for (int64_t pixel = 0; pixel < op.pixels; ++pixel) {
    Access::store(op.dx, place_in_row(image * op.pixels + pixel, op.channels, channel), dx);
  }
}

template <bool Signed>
void launch_max_pool(const op::MaxPool& op, const In& gamma, const Launch& launch) {
  const Sizes s = sizes_of(op.window);
  const Grid grid = block_per_row(op.window.batch * s.out_height, op.window.out_width * s.packs);
  with_access(op.x.dtype, s.channels,
              [&](auto access) { launch_kernel(max_pool<decltype(access), Signed>, grid, launch, op, gamma, s); });
}

}  // namespace

void run(const op::MaxPool& op, const Launch& launch) { launch_max_pool<false>(op, {}, launch); }
void run(const op::SignedMaxPool& op, const Launch& launch) { launch_max_pool<true>(op.pool, op.gamma, launch); }

void run(const op::MaxPoolGrad& op, const Launch& launch) {
  const Sizes s = sizes_of(op.window);
  const Grid grid = block_per_row(op.window.batch * s.height, op.window.width * s.packs);
  with_access(op.dx.dtype, s.channels,
              [&](auto access) { launch_kernel(max_pool_grad<decltype(access)>, grid, launch, op, s); });
}

void run(const op::MeanPool& op, const Launch& launch) {
  const Grid grid = thread_per_item(op.batch * ceil_div(op.channels, pack_size));
  with_access(op.x.dtype, op.channels,
              [&](auto access) { launch_kernel(mean_pool<decltype(access)>, grid, launch, op); });
}

void run(const op::MeanPoolGrad& op, const Launch& launch) {
  const Grid grid = thread_per_item(op.batch * ceil_div(op.channels, pack_size));
  with_access(op.dx.dtype, op.channels,
              [&](auto access) { launch_kernel(mean_pool_grad<decltype(access)>, grid, launch, op); });
}

}  // namespace tacit::cuda
