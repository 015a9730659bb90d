// A bias fused with a residual and an activation, and its gradient fused with the bias's sums. Bound by memory.
#include "kernels/cuda/channels.cuh"
#include "kernels/ops/batch_norm.h"
#include "kernels/ops/bias.h"

namespace tacit::cuda {
namespace {

// Runs backwards, to start on the rows that the convolution left in the L2 cache.
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) add_bias(op::Bias op) {
  using Raw = typename Access::Raw;
  const Walk<Access> walk(one_segment(op), 0);
  if (!walk.active()) return;
  const Float8 bias = Access::Fp32::load(op.bias, walk.place_in_table(0));
  const float floor = op.activation == op::Activation::relu ? 0.F : -INFINITY;
  const auto load = [&](int64_t pack) {
    const Place place = walk.place(pack);
    return LoadedPair<Access>{Access::load(op.x, place), op.residual ? Access::load(op.residual, place) : Raw{}};
  };
  walk.backwards(load, [&](int64_t pack, const LoadedPair<Access>& loaded) {
    Float8 y = Access::widen(loaded.first);
    const Float8 residual = Access::widen(loaded.second);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) y[i] = at_least(y[i] + bias[i] + residual[i], floor);
    Access::store(op.y, walk.place(pack), y);
  });
}

// `sums` is [splits, channels].
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) sum_bias_gradient(op::BiasGrad op, float* sums) {
  using Raw = typename Access::Raw;
  const op::Segments segments = one_segment(op);
  const Walk<Access> walk(segments, 0);
  const bool linear = op.activation == op::Activation::none;
  Float8 sum{};
  const auto load = [&](int64_t pack) {
    const Place place = walk.place(pack);
    return LoadedPair<Access>{Access::load(op.dy, place), linear ? Raw{} : Access::load(op.y, place)};
  };
  const auto add = [&](int64_t pack, const LoadedPair<Access>& loaded) {
    Float8 g = Access::widen(loaded.first);
    const Float8 y = Access::widen(loaded.second);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) g[i] = linear || y[i] > 0 ? g[i] : 0.F;
    sum += g;
    if (op.dx) Access::store(op.dx, walk.place(pack), g);
  };
  if (walk.active()) walk.forwards(load, add);
  write_channel_sums<1>(segments, {sum}, sums);
}

}  // namespace

void run(const op::Bias& op, const Launch& launch) {
  with_access(op.x.dtype, op.channels, [&](auto access) {
    launch_kernel(add_bias<decltype(access)>, grid_for(one_segment(op), launch.device), launch, op);
  });
}

size_t scratch_bytes(const op::BiasGrad& op, const DeviceTraits& device) { return channel_sums_bytes(op, 1, device); }

void run(const op::BiasGrad& op, const Launch& launch) {
  with_access(op.dy.dtype, op.channels,
              [&](auto access) { sum_by_channel(sum_bias_gradient<decltype(access)>, op, 1, op.dbias, launch); });
}

}  // namespace tacit::cuda
