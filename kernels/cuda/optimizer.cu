// The optimiser with a rule for each tensor: three launches for LARS and one for the step, however many tensors there
// are. A block takes a chunk, and the two passes over the weights are bound by memory.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/optimizer.h"
#include "kernels/scalars.h"

namespace tacit::cuda {
namespace {

static_assert(op::Chunks::grain == pack_size);

using Rule = op::Rule<float>;
using Kind = op::Optimize::Kind;
using Fp32 = Packed<float>;

// Calls visit(place) for each of this thread's packs of the block's chunk.
template <class Visit>
__device__ __forceinline__ void for_each_pack_of_chunk(const op::Chunks& chunks, Visit visit) {
  const int64_t end = chunks.start(blockIdx.x + 1);
  for (int64_t i = chunks.start(blockIdx.x) + threadIdx.x * pack_size; i < end; i += block_threads * pack_size) {
    visit(Place{i, pack_size});
  }
}

// Fuses both norms and the unscaling: 8 bytes for each parameter.
__global__ void sum_squares(op::TrustRatios op, float2* squares) {
  const float scale = number_or_one<float>(op.gradient_scale);
  float w_sum = 0, g_sum = 0;
  for_each_pack_of_chunk(op.chunks, [&](Place place) {
    const Float8 w = Fp32::load(op.w, place);
    Float8 g = Fp32::load(op.gradient, place);
    g *= scale;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      w_sum = fmaf(w[i], w[i], w_sum);
      g_sum = fmaf(g[i], g[i], g_sum);
    }
  });
  w_sum = block_sum(w_sum, shared_memory<float>());
  g_sum = block_sum(g_sum, shared_memory<float>());
  if (threadIdx.x == 0) squares[blockIdx.x] = {w_sum, g_sum};
}

struct TensorReport {
  float g_squared;
  float ratio;  // Negative where LARS scaled nothing.
};

// A warp for each tensor.
__global__ void scale_rules(op::TrustRatios op, const float2* squares, TensorReport* reports) {
  const int64_t tensor = thread_number() / warp_lanes;
  if (tensor >= op.chunks.tensors) return;
  const int32_t* firsts = op.chunks.firsts.as<int32_t>();
  const int lane = static_cast<int>(threadIdx.x % warp_lanes);
  float2 sums{};
  for (int chunk = firsts[tensor] + lane; chunk < firsts[tensor + 1]; chunk += warp_lanes) {
    sums.x += squares[chunk].x;
    sums.y += squares[chunk].y;
  }
  const float w = sqrtf(warp_sum(sums.x)), whole = sqrtf(warp_sum(sums.y));
  if (lane != 0) return;

  Rule rule = op.rules.as<Rule>()[tensor];
  TensorReport report{whole * whole, -1};
  const float clipping = op.clipping(whole), g = clipping * whole;
  rule.gain *= clipping;
  const float trust = op.trust.as<float>()[tensor];
  if (trust != 0 && w > 0 && g > 0) {
    const float decay = rule.decay * number_or_one<float>(op.decay_scale);
    report.ratio = trust * w / (g + decay * w + static_cast<float>(op::TrustRatios::epsilon));
    rule = {rule.rate, rule.gain * report.ratio, rule.decay * report.ratio};
  } else if (trust != 0) {
    rule.decay = 0;
  }
  op.scaled_rules.as<Rule>()[tensor] = rule;
  reports[tensor] = report;
}

// One warp.
__global__ void summarize(op::TrustRatios op, const TensorReport* reports) {
  float g_squared = 0, count = 0, sum = 0, least = INFINITY, largest = 0;
  for (int64_t tensor = threadIdx.x; tensor < op.chunks.tensors; tensor += warp_lanes) {
    const TensorReport report = reports[tensor];
    g_squared += report.g_squared;
    if (report.ratio < 0) continue;
    count += 1;
    sum += report.ratio;
    least = fminf(least, report.ratio);
    largest = fmaxf(largest, report.ratio);
  }
  count = warp_sum(count);
  const op::TrustRatios::Summary<float> summary{sqrtf(warp_sum(g_squared)), warp_sum(sum) / fmaxf(count, 1),
                                                count > 0 ? -warp_reduce(-least, Larger{}) : 0.F,
                                                warp_reduce(largest, Larger{})};
  if (threadIdx.x == 0) *op.summary.as<op::TrustRatios::Summary<float>>() = summary;
}

struct StepConstants {
  float momentum, epsilon;
  float v_pull, u_pull;  // Adam: 1 - each momentum.
};

// 1 - (1 - pull)^n, without the cancellation.
__device__ float filled_share(float pull, float n) { return -expm1f(n * log1pf(-pull)); }

// Fuses unscaling, the trust ratio, weight decay, the moments, the step, the moving average, both 16-bit copies and the
// weights' norm: 22 bytes for each parameter, 8 more for Adam and 10 more with the average.
template <Kind kind>
__global__ void step(op::Optimize op, StepConstants c) {
  constexpr bool adam = op::Optimize::is_adam(kind);
  const bool enabled = is_enabled<float>(op.enabled);
  const Rule rule = op.rules.as<Rule>()[op.chunks.owners.as<int32_t>()[blockIdx.x]];
  const float gain = rule.gain * number_or_one<float>(op.gradient_scale);
  const float decay = rule.decay * number_or_one<float>(op.decay_scale), ema_rate = number_or_one<float>(op.ema_rate);
  float rate = rule.rate * *op.rate.as<float>(), epsilon = c.epsilon;
  [[maybe_unused]] const float shrink = rate * decay;
  if constexpr (adam) {
    const float n = *op.steps.as<float>() + 1, b = sqrtf(filled_share(c.u_pull, n));
    rate *= b / filled_share(c.v_pull, n);
    if (kind == Kind::adamw) epsilon *= b;
  }
  float squares = 0;
  for_each_pack_of_chunk(op.chunks, [&](Place place) {
    Float8 w = Fp32::load(op.w, place), v = Fp32::load(op.v, place);
    Float8 u = adam ? Fp32::load(op.u, place) : Float8{}, ema = op.ema ? Fp32::load(op.ema, place) : Float8{};
    const Float8 gradient = Fp32::load(op.gradient, place);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      squares = fmaf(w[i], w[i], squares);
      const float g = gain * gradient[i] + (kind == Kind::adamw ? 0.F : decay * w[i]);
      if (kind == Kind::sgd) {
        v[i] = c.momentum * v[i] + g;
        w[i] -= rate * (op.nesterov ? g + c.momentum * v[i] : v[i]);
      } else if (kind == Kind::sgd_rate_inside) {
        v[i] = c.momentum * v[i] - rate * g;
        w[i] += op.nesterov ? c.momentum * v[i] - rate * g : v[i];
      } else {
        v[i] += c.v_pull * (g - v[i]);
        u[i] += c.u_pull * (g * g - u[i]);
        if (kind == Kind::adamw) w[i] -= shrink * w[i];
        w[i] -= rate * v[i] / (sqrtf(u[i]) + epsilon);
      }
      ema[i] += ema_rate * (w[i] - ema[i]);
    }
    if (!enabled) return;
    Fp32::store(op.w, place, w);
    Fp32::store(op.v, place, v);
    if (adam) Fp32::store(op.u, place, u);
    if (op.ema) Fp32::store(op.ema, place, ema);
    if (op.w_copy) store_pack(op.w_copy, place, w);
    if (op.ema_copy) store_pack(op.ema_copy, place, ema);
  });
  squares = block_sum(squares, shared_memory<float>());
  if (threadIdx.x == 0) op.squares.as<float>()[blockIdx.x] = squares;
}

}  // namespace

size_t scratch_bytes(const op::TrustRatios& op, const DeviceTraits& /*device*/) {
  return op.chunks.count * sizeof(float2) + op.chunks.tensors * sizeof(TensorReport);
}

void run(const op::TrustRatios& op, const Launch& launch) {
  auto* squares = static_cast<float2*>(launch.scratch);
  auto* reports = reinterpret_cast<TensorReport*>(squares + op.chunks.count);
  launch_kernel(sum_squares, {.blocks = dim3(op.chunks.count), .shared_bytes = block_reduce_bytes}, launch, op,
                squares);
  launch_kernel(scale_rules, thread_per_item(op.chunks.tensors * warp_lanes), launch, op, squares, reports);
  launch_kernel(summarize, {dim3(1), dim3(warp_lanes)}, launch, op, reports);
}

void run(const op::Optimize& op, const Launch& launch) {
  const StepConstants constants{static_cast<float>(op.momentum), static_cast<float>(op.epsilon),
                                static_cast<float>(1 - op.momentum), static_cast<float>(1 - op.second_momentum)};
  auto* kernel = &step<Kind::sgd>;
  if (op.kind == Kind::sgd_rate_inside) kernel = &step<Kind::sgd_rate_inside>;
  if (op.kind == Kind::adam) kernel = &step<Kind::adam>;
  if (op.kind == Kind::adamw) kernel = &step<Kind::adamw>;
  launch_kernel(kernel, {.blocks = dim3(op.chunks.count), .shared_bytes = block_reduce_bytes}, launch, op, constants);
}

}  // namespace tacit::cuda
