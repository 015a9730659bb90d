// GELU and SwiGLU fused with a bias, and their gradients fused with the bias's sums. Bound by memory.
#include "kernels/cuda/channels.cuh"
#include "kernels/ops/gelu.h"

namespace tacit::cuda {
namespace {

constexpr float log2_of_e = 1.44269504F;

struct Normal {
  float density, distribution;
};

// By Abramowitz and Stegun's formula 26.2.17, to within 1e-7. At 4 bytes an element, erff would outlast the memory.
__device__ __forceinline__ Normal normal_at(float z) {
  const float density = 0.39894228F * fast_exp2(-log2_of_e / 2 * z * z);
  const float t = fast_reciprocal(1 + 0.2316419F * fabsf(z));
  const float series = 0.31938153F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F)));
  const float tail = density * t * series;
  return {density, z > 0 ? 1 - tail : tail};
}

__device__ __forceinline__ float logistic(float z) { return fast_reciprocal(1 + fast_exp2(-log2_of_e * z)); }

template <class Access>
__device__ __forceinline__ Float8 bias_at(const In& bias, Place place) {
  return bias ? Access::Fp32::load(bias, place) : Float8{};
}

template <class Access>
__device__ __forceinline__ Float8 with_bias(const typename Access::Raw& raw, const Float8& bias) {
  Float8 z = Access::widen(raw);
  z += bias;
  return z;
}

// Runs backwards, to start on the rows that the matrix product left in the L2 cache.
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) gelu(op::Gelu op) {
  const Walk<Access> walk(one_segment(op), 0);
  if (!walk.active()) return;
  const Float8 bias = bias_at<Access>(op.bias, walk.place_in_table(0));
  const auto load = [&](int64_t pack) { return Access::load(op.x, walk.place(pack)); };
  walk.backwards(load, [&](int64_t pack, const typename Access::Raw& loaded) {
    Float8 z = with_bias<Access>(loaded, bias);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) z[i] *= normal_at(z[i]).distribution;
    Access::store(op.y, walk.place(pack), z);
  });
}

// `sums` is [splits, channels].
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) gelu_grad(op::GeluGrad op, float* sums) {
  const Walk<Access> walk(one_segment(op), 0);
  Float8 dbias{};
  if (walk.active()) {
    const Float8 bias = bias_at<Access>(op.bias, walk.place_in_table(0));
    const auto load = [&](int64_t pack) {
      return LoadedPair<Access>{Access::load(op.x, walk.place(pack)), Access::load(op.dy, walk.place(pack))};
    };
    walk.backwards(load, [&](int64_t pack, const LoadedPair<Access>& loaded) {
      const Float8 z = with_bias<Access>(loaded.first, bias);
      Float8 g = Access::widen(loaded.second);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) {
        const Normal normal = normal_at(z[i]);
        g[i] *= fmaf(z[i], normal.density, normal.distribution);
      }
      dbias += g;
      Access::store(op.dx, walk.place(pack), g);
    });
  }
  write_channel_sums<1>(one_segment(op), {dbias}, sums);
}

// A thread's packs in the two halves of SwiGLU's input, whose rows are twice as long as those that it walks.
template <class Access>
class Halves {
 public:
  __device__ Halves(Place in_row, int64_t channels, const In& bias)
      : column_(in_row.index),
        channels_(channels),
        bias_a_(bias_at<Access>(bias, first(in_row))),
        bias_b_(bias_at<Access>(bias, second(in_row))) {}

  __device__ Place first(Place walked) const { return {2 * walked.index - column_, walked.valid}; }
  __device__ Place second(Place walked) const { return {first(walked).index + channels_, walked.valid}; }

  __device__ LoadedPair<Access> load(const In& x, Place walked) const {
    return {Access::load(x, first(walked)), Access::load(x, second(walked))};
  }
  __device__ Float8 a(const LoadedPair<Access>& loaded) const { return with_bias<Access>(loaded.first, bias_a_); }
  __device__ Float8 b(const LoadedPair<Access>& loaded) const { return with_bias<Access>(loaded.second, bias_b_); }

 private:
  int64_t column_, channels_;
  Float8 bias_a_, bias_b_;
};

template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) swiglu(op::Swiglu op) {
  const Walk<Access> walk(one_segment(op), 0);
  if (!walk.active()) return;
  const Halves<Access> halves(walk.place_in_table(0), op.channels, op.bias);
  const auto load = [&](int64_t pack) { return halves.load(op.x, walk.place(pack)); };
  walk.backwards(load, [&](int64_t pack, const LoadedPair<Access>& loaded) {
    const Float8 a = halves.a(loaded);
    Float8 y = halves.b(loaded);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) y[i] *= a[i] * logistic(a[i]);
    Access::store(op.y, walk.place(pack), y);
  });
}

// `sums` is [splits, 2, channels].
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) swiglu_grad(op::SwigluGrad op, float* sums) {
  struct Loaded {
    LoadedPair<Access> x;
    typename Access::Raw dy;
  };
  const Walk<Access, (Access::batch + 1) / 2> walk(one_segment(op), 0);
  Float8 dbias_a{}, dbias_b{};
  if (walk.active()) {
    const Halves<Access> halves(walk.place_in_table(0), op.channels, op.bias);
    const auto load = [&](int64_t pack) {
      return Loaded{halves.load(op.x, walk.place(pack)), Access::load(op.dy, walk.place(pack))};
    };
    walk.backwards(load, [&](int64_t pack, const Loaded& loaded) {
      const Float8 a = halves.a(loaded.x), b = halves.b(loaded.x), dy = Access::widen(loaded.dy);
      Float8 da, db;
#pragma unroll
      for (int i = 0; i < pack_size; ++i) {
        const float gate = logistic(a[i]);
        da[i] = dy[i] * b[i] * gate * fmaf(a[i], 1 - gate, 1.F);
        db[i] = dy[i] * a[i] * gate;
      }
      dbias_a += da;
      dbias_b += db;
      Access::store(op.dx, halves.first(walk.place(pack)), da);
      Access::store(op.dx, halves.second(walk.place(pack)), db);
    });
  }
  write_channel_sums<2>(one_segment(op), {dbias_a, dbias_b}, sums);
}

}  // namespace

void run(const op::Gelu& op, const Launch& launch) {
  with_access(op.x.dtype, op.channels, [&](auto access) {
    launch_kernel(gelu<decltype(access)>, grid_for(one_segment(op), launch.device), launch, op);
  });
}

size_t scratch_bytes(const op::GeluGrad& op, const DeviceTraits& device) { return channel_sums_bytes(op, 1, device); }

void run(const op::GeluGrad& op, const Launch& launch) {
  with_access(op.x.dtype, op.channels,
              [&](auto access) { sum_by_channel(gelu_grad<decltype(access)>, op, 1, op.dbias, launch); });
}

void run(const op::Swiglu& op, const Launch& launch) {
  with_access(op.x.dtype, op.channels, [&](auto access) {
    launch_kernel(swiglu<decltype(access)>, grid_for(one_segment(op), launch.device), launch, op);
  });
}

size_t scratch_bytes(const op::SwigluGrad& op, const DeviceTraits& device) { return channel_sums_bytes(op, 2, device); }

void run(const op::SwigluGrad& op, const Launch& launch) {
  with_access(op.x.dtype, op.channels,
              [&](auto access) { sum_by_channel(swiglu_grad<decltype(access)>, op, 2, op.dbias, launch); });
}

}  // namespace tacit::cuda
