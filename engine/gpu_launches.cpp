#include "engine/gpu_launches.h"

#include "engine/conv_staging.h"

namespace tacit {
namespace {

template <class T, class... Kinds>
concept OneOf = (std::same_as<T, Kinds> || ...);

}  // namespace

int gpu_launches(const Op& op, const Speedups& speedups) {
  return std::visit(
      [&]<class T>([[maybe_unused]] const T& typed) {
        if constexpr (Collective<T>) return 0;
        if constexpr (Convolution<T>) {
          const ConvStaging staging(op);
          return 1 + int{staging.is_copied(0)} + int{staging.is_copied(1)} + int{staging.is_copied(2)};
        }
        if constexpr (OneOf<T, op::BatchNormMoments, op::BatchNormGradSums, op::PairedBatchNormGradSums>) {
          return speedups.merged_sums ? 1 : 2;
        }
        if constexpr (OneOf<T, op::Concat, op::InfoNce, op::QueuePush, op::AllFinite, op::BiasGrad, op::BiasedMatmul,
                            op::AttentionGrad, op::GeluGrad, op::SwigluGrad>) {
          return 2;
        }
        if constexpr (std::same_as<T, op::AddNormGrad>) {
          return typed.dgamma || typed.dbeta || typed.dbias || typed.dscale ? 2 : 1;
        }
        return OneOf<T, op::TrustRatios, op::BilinearGrad> ? 3 : 1;
      },
      op);
}

}  // namespace tacit
