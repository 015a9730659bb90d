// The closed set of ops that a graph may hold. A back end that lacks one fails to compile.
#pragma once

#include <functional>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/ops/add_norm.h"
#include "kernels/ops/attention.h"
#include "kernels/ops/batch_norm.h"
#include "kernels/ops/bias.h"
#include "kernels/ops/contrastive.h"
#include "kernels/ops/conv_moments.h"
#include "kernels/ops/dense.h"
#include "kernels/ops/dino.h"
#include "kernels/ops/embeddings.h"
#include "kernels/ops/gelu.h"
#include "kernels/ops/gpu_fusions.h"
#include "kernels/ops/image.h"
#include "kernels/ops/margin.h"
#include "kernels/ops/neighbours.h"
#include "kernels/ops/optimizer.h"
#include "kernels/ops/packed_linear.h"
#include "kernels/ops/plain.h"
#include "kernels/ops/prelu.h"
#include "kernels/ops/soft_labels.h"
#include "kernels/ops/update.h"
#include "kernels/ops/views.h"

namespace tacit {
namespace op {

// Collectives have no kernel: a back end hands them to its communicator. Counts are elements.

// Sums `x` over ranks. In the background, later nodes may run meanwhile, and none of them touches
// `x` before the next AwaitCollectives.
struct AllReduce {
  int64_t count;
  bool background;
  InOut x;  // fp32 [count]
  auto operands() { return std::tie(x); }
};

struct AwaitCollectives {
  static auto operands() { return std::tie(); }
};

struct AllGather {
  int64_t count;
  In x;   // any type [count]
  Out y;  // [ranks, count]
  auto operands() { return std::tie(x, y); }
};

// `x` holds the pieces for ranks 0, 1, ... back to back, and `y` the pieces from them. Some may be empty.
struct AllToAll {
  std::vector<int64_t> send_counts, receive_counts;
  In x;  // any type
  Out y;
  auto operands() { return std::tie(x, y); }
};

}  // namespace op

using Op =
    std::variant<op::Fill, op::Cast, op::Unary, op::Binary, op::Reduce, op::Broadcast, op::Slice, op::Concat,
                 op::GatherRows, op::ScatterAddRows, op::Matmul, op::RenderViews, op::Standardize, op::StandardizeBands,
                 op::Conv, op::ConvDataGrad, op::ConvWeightGrad, op::MaxPool, op::MaxPoolGrad, op::MeanPool,
                 op::MeanPoolGrad, op::BatchNormMoments, op::BatchNorm, op::BatchNormGradSums, op::BatchNormGrad,
                 op::L2Normalize, op::L2NormalizeGrad, op::InfoNce, op::Assign, op::QueuePush, op::AllFinite, op::Bias,
                 op::BiasGrad, op::SoftAssign, op::SoftAssignGrad, op::Sharpen, op::SharpenGrad, op::CrossEntropy,
                 op::CrossEntropyGrad, op::MeMax, op::MeMaxGrad, op::DinoLoss, op::TrustRatios, op::Optimize, op::Prelu,
                 op::PreluGrad, op::MarginSums, op::MarginLoss, op::MarginGrad, op::LookUpRows, op::AddToRows,
                 op::HardestPairs, op::UpsampleConcat, op::UpsampleConcatGrad, op::Bilinear, op::BilinearGrad,
                 op::DenseGeodesic, op::DenseGeodesicGrad, op::TopK, op::CountRivals, op::AddNorm, op::AddNormGrad,
                 op::Gelu, op::GeluGrad, op::Swiglu, op::SwigluGrad, op::Attention, op::AttentionGrad, op::PackWeights,
                 op::PackedLinear, op::ConvMoments, op::PairedBatchNorm, op::PairedBatchNormGradSums, op::SignedMaxPool,
                 op::BiasedMatmul, op::Casts, op::AllReduce, op::AwaitCollectives, op::AllGather, op::AllToAll>;

template <class T>
concept Collective = std::same_as<T, op::AllReduce> || std::same_as<T, op::AwaitCollectives> ||
    std::same_as<T, op::AllGather> || std::same_as<T, op::AllToAll>;

template <class T>
concept Convolution =
    std::same_as<T, op::Conv> || std::same_as<T, op::ConvDataGrad> || std::same_as<T, op::ConvWeightGrad>;

template <class T>
concept GpuFusion = std::same_as<T, op::PairedBatchNorm> || std::same_as<T, op::PairedBatchNormGradSums> ||
    std::same_as<T, op::SignedMaxPool> || std::same_as<T, op::BiasedMatmul> || std::same_as<T, op::Casts>;

template <class T>
concept CpuFusion =
    std::same_as<T, op::PackWeights> || std::same_as<T, op::PackedLinear> || std::same_as<T, op::ConvMoments>;

bool is_collective(const Op& op);

enum class Access : uint8_t { read, write, optional_write, update };

// The struct's name, such as "BatchNorm".
std::string_view name_of(const Op& op);

// Visits the operands that are present.
void for_each_operand(Op& op, const std::function<void(Operand&, Access)>& visit);
void for_each_operand(const Op& op, const std::function<void(const Operand&, Access)>& visit);

// The values of an op's `in_place()` pair, or -1 where it has none.
struct InPlace {
  int output = -1, input = -1;
};
InPlace in_place_pair(const Op& op);

}  // namespace tacit
