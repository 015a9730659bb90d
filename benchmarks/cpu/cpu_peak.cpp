#include "benchmarks/cpu/cpu_peak.h"

#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/cpu/cpu_peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

template <Words Kind>
double saturate_with() {
  constexpr int64_t chains = 14, steps = 1 << 20;  // More chains than the latency times the pipes.
  parallel_for(thread_count(), [](int64_t item) {
    const Vec factor = splat(0.37F / (item + 1));
    Vec sums[chains];
    TACIT_UNROLL for (int64_t i = 0; i < chains; ++i) sums[i] = splat(i);
    for (int64_t step = 0; step < steps; ++step) {
      TACIT_UNROLL for (Vec& sum : sums) sum = multiply_add<Kind>(factor, factor, sum);
    }
    TACIT_UNROLL for (const Vec& sum : sums) [[maybe_unused]] volatile float kept = hn::GetLane(sum);
  });
  return (Kind == Words::fp32 ? 2.0 : 4.0) * lanes * chains * steps * thread_count();
}

double saturate(DType dtype) {
  if (dtype == DType::f32) return saturate_with<Words::fp32>();
  if (native_bf16()) return saturate_with<Words::bf16_pairs>();
  return has_vnni() ? saturate_with<Words::int16_pairs_by_vnni>() : saturate_with<Words::int16_pairs>();
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(saturate);

double saturate_multipliers(DType dtype) { return HWY_DYNAMIC_DISPATCH(saturate)(dtype); }

}  // namespace tacit::cpu
#endif
