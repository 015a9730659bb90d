// PReLU fused with a bias and a residual, and its gradient fused with the sums for both vectors. Bound by memory.
#include "kernels/cuda/channels.cuh"
#include "kernels/ops/batch_norm.h"
#include "kernels/ops/prelu.h"

namespace tacit::cuda {
namespace {

// Runs backwards, to start on the rows that the convolution left in the L2 cache.
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) prelu(op::Prelu op) {
  using Raw = typename Access::Raw;
  const Walk<Access> walk(one_segment(op), 0);
  if (!walk.active()) return;
  const Float8 bias = op.bias ? Access::Fp32::load(op.bias, walk.place_in_table(0)) : Float8{};
  const Float8 slopes = Access::Fp32::load(op.slopes, walk.place_in_table(0));
  const auto load = [&](int64_t pack) {
    const Place place = walk.place(pack);
    return LoadedPair<Access>{Access::load(op.x, place), op.residual ? Access::load(op.residual, place) : Raw{}};
  };
  walk.backwards(load, [&](int64_t pack, const LoadedPair<Access>& loaded) {
    const Float8 x = Access::widen(loaded.first);
    Float8 y = Access::widen(loaded.second);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const float z = x[i] + bias[i];
      y[i] += z > 0 ? z : slopes[i] * z;
    }
    Access::store(op.y, walk.place(pack), y);
  });
}

// `sums` is [splits, 2, channels].
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) prelu_grad(op::PreluGrad op, float* sums) {
  const op::Segments segments = one_segment(op);
  const Walk<Access> walk(segments, 0);
  Float8 dbias{}, dslopes{};
  if (walk.active()) {
    const Float8 bias = op.bias ? Access::Fp32::load(op.bias, walk.place_in_table(0)) : Float8{};
    const Float8 slopes = Access::Fp32::load(op.slopes, walk.place_in_table(0));
    const auto load = [&](int64_t pack) {
      return LoadedPair<Access>{Access::load(op.dy, walk.place(pack)), Access::load(op.x, walk.place(pack))};
    };
    walk.forwards(load, [&](int64_t pack, const LoadedPair<Access>& loaded) {
      Float8 g = Access::widen(loaded.first);
      const Float8 x = Access::widen(loaded.second);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) {
        const float z = x[i] + bias[i];
        dslopes[i] = fmaf(z > 0 ? 0.F : z, g[i], dslopes[i]);
        g[i] *= z > 0 ? 1.F : slopes[i];
      }
      dbias += g;
      Access::store(op.dx, walk.place(pack), g);
    });
  }
  write_channel_sums<2>(segments, {dbias, dslopes}, sums);
}

}  // namespace

void run(const op::Prelu& op, const Launch& launch) {
  with_access(op.x.dtype, op.channels, [&](auto access) {
    launch_kernel(prelu<decltype(access)>, grid_for(one_segment(op), launch.device), launch, op);
  });
}

size_t scratch_bytes(const op::PreluGrad& op, const DeviceTraits& device) { return channel_sums_bytes(op, 2, device); }

void run(const op::PreluGrad& op, const Launch& launch) {
  with_access(op.dy.dtype, op.channels,
              [&](auto access) { sum_by_channel(prelu_grad<decltype(access)>, op, 2, op.sums, launch); });
}

}  // namespace tacit::cuda
