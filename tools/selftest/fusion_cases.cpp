// Runs of ops that a GPU fuses (engine/gpu_passes.h), and the other back ends run one by one.
#include <fmt/core.h>

#include "engine/random.h"
#include "tools/selftest/cases.h"

namespace tacit::selftest {
namespace {

BatchNormArgs norm_of(Inputs& in, int64_t channels, int groups) {
  return {.gamma = in.real({channels}),
          .beta = in.real({channels}),
          .running_mean = in.fixed({channels}),
          .running_var = in.fixed({channels}, {.mean = 0.5, .positive = true}),
          .groups = groups,
          .momentum = 0.3};
}

// In 16 bits it has no ReLU, which rounding the shortcut would flip for a back end that stores it.
Tensors trace_block_end(Inputs& in, const Shape& shape, int groups, bool two_readers) {
  const BatchNormArgs shortcut = norm_of(in, shape.back(), groups);
  BatchNormArgs main = norm_of(in, shape.back(), groups);
  main.residual = batch_norm(in.activation(shape, {.mean = -2, .deviation = 3}), shortcut);
  main.relu = in.precision == DType::f32;
  const Tensor y = batch_norm(in.activation(shape, {.mean = 1}), main);
  Tensors results{y, main.running_mean, main.running_var, shortcut.running_mean, shortcut.running_var};
  if (two_readers) results.push_back(y);
  return results;
}

// The values are a few whole numbers and the gammas far from 0, so rounding makes no tie and breaks none. The first
// gamma is 0 itself, where every window is a tie.
Tensors trace_stem(Inputs& in, const Shape& shape, int groups, bool relu) {
  const int64_t channels = shape.back();
  Random random(0, "stem");
  std::vector<double> levels(element_count(shape)), signs(channels);
  for (double& level : levels) level = static_cast<double>(random.below(9));
  for (int64_t c = 1; c < channels; ++c) signs[c] = c % 3 == 0 ? -1 : 1;
  const Tensor x = in.given(Array::of(shape, levels), in.precision) + in.activation(shape, {.deviation = 0});
  BatchNormArgs norm = norm_of(in, channels, groups);
  norm.gamma = in.real({channels}, {.mean = 1, .positive = true}) * in.given(Array::of({channels}, signs), DType::f32);
  norm.relu = relu;
  const Tensor y = max_pool(batch_norm(x, norm), 3, 2);
  const BatchNormArgs of_keys{.gamma = stop_gradient(norm.gamma), .beta = stop_gradient(norm.beta), .relu = relu};
  return {y, y, norm.running_mean, norm.running_var, max_pool(batch_norm(stop_gradient(x), of_keys), 2, 2)};
}

}  // namespace

void add_fusion_cases(Cases& cases) {
  for (const Shape& shape : {Shape{4, 2, 3, 8}, Shape{4, 3, 3, 19}, Shape{4, 17, 15, 40}}) {
    cases.push_back({fmt::format("batch norm {} with a shortcut's", to_string(shape)),
                     [=](Inputs& in) { return trace_block_end(in, shape, 2, shape.back() != 8); }, mixed,
                     is_large(shape)});
  }
  for (const Shape& shape : {Shape{2, 3, 2, 8}, Shape{4, 9, 8, 16}, Shape{2, 7, 10, 13}}) {
    // Finite differences would break the ties.
    cases.push_back({fmt::format("pooling {} after batch norm", to_string(shape)),
                     [=](Inputs& in) { return trace_stem(in, shape, 2, shape.back() != 13); }, mixed, large});
  }
  cases.push_back(
      {"casts of three weight gradients",
       [](Inputs& in) -> Tensors {
         const Tensor x = in.fixed({1, 3, 3, 16}, {}, in.precision);
         Tensors gradients;
         for (const int64_t filters : {24, 3, 40}) {
           const Tensor dy = in.fixed({1, 3, 3, filters}, {}, in.precision);
           gradients.push_back(in.graph.make(DType::f32, {filters, 3, 3, 16}));
           in.graph.emit(op::ConvWeightGrad{{1, 3, 3, 16, 3, 1, 1, 3, 3}, filters, dy, x, gradients.back()});
         }
         return gradients;
       },
       mixed});
}

}  // namespace tacit::selftest
