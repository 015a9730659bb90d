#include "tests/support/tiny_distill.h"

#include "methods/distill/recipe.h"
#include "models/resnet.h"
#include "objectives/distill.h"
#include "tests/support/tiny_vit.h"
#include "weights/frozen_encoder.h"

namespace tacit::testing {
namespace {

NamedArrays weights_of_tiny_teacher(Backend& backend, const Model& model) {
  State state(backend);
  Graph declares;
  model.features(Scope(declares, Parameters(state, "encoder", DType::f32), {.training = false}),
                 declares.input(DType::u8, {1, model.image_size.height, model.image_size.width, 3}));
  NamedArrays weights = state.initial_values(1);
  as_if_trained(weights);
  return weights;
}

// Far from centred, as real features are.
Tensor stored_features(const PerStep& per_step, int64_t first, int64_t rows, int64_t width) {
  return per_step(DType::f32, {rows, width}, [=](int64_t step, Array& values) {
    std::vector<float> features(rows * width);
    for (int64_t i = 0; i < rows * width; ++i) features[i] = 2 + Random(0, "stored", step, first * width + i).normal();
    values = Array::of({rows, width}, features);
  });
}

}  // namespace

TinyResult TinyDistill::run(Backend& backend, Communicator* world) const {
  const Model vit(ModelSpec::of_settings({{"arch", "vit_tiny_patch8"},
                                          {"arch-options", "dim=24,depth=2,heads=3,mlp-dim=48"},
                                          {"image-size", "24x32"},
                                          {"pixel-statistics", "0.5,0.45,0.4/0.2,0.25,0.3"}}));
  const NamedArrays weights = weights_of_tiny_teacher(backend, vit);
  const FrozenEncoder teacher(
      backend, precision, vit, {}, weights,
      targets == Targets::patches ? FrozenEncoder::Tokens::patches : FrozenEncoder::Tokens::pooled);
  Model student;
  student.trunk = Trunk::of(ResNet{.blocks = {1, 1, 1, 1}, .bottleneck = false, .width = 0.125, .small_stem = true});
  student.pixel_statistics = vit.pixel_statistics;
  student.head =
      targets == Targets::patches ? linear_head(vit.feature_width()) : distillation_head(32, vit.feature_width());

  State state(backend);
  const Parameters parameters(state, "encoder", precision);
  const Optimizer descent(state, parameters, optimizer);
  TinySteps tiny{views(), steps, rate, loss_scale, program, false, saving};
  tiny.kink_margin = kink_margin;
  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) -> TinyStep {
    Graph& graph = step_rate.graph();
    const Scope scope(graph, parameters, {});
    const int64_t rows = images[0].size(0);
    const Tensor taught = targets == Targets::stored ? stored_features(tiny.inputs_of(graph), graph.ranks().rank * rows,
                                                                       rows, vit.feature_width())
                                                     : teacher(images[1]);
    if (targets != Targets::patches) {
      const Tensor loss = feature_loss(student.encoder()(scope, images[0]), taught);
      return {loss, {}, descent.minimize(loss, {step_rate})};
    }
    const Tensor guessed = at_each_place(std::bind_front(student.head, scope), student.patches(scope, images[0]));
    const auto [loss, unexplained] = patch_loss(guessed, taught);
    return {loss, {{"unexplained", unexplained}}, descent.minimize(loss, {step_rate})};
  };
  TinyResult result = tiny.run(backend, world, state, trace);
  result.fed.insert(weights.begin(), weights.end());
  return result;
}

}  // namespace tacit::testing
