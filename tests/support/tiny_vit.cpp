#include "tests/support/tiny_vit.h"

#include "engine/random.h"
#include "engine/recompute.h"
#include "methods/common/layer_decay.h"
#include "models/heads.h"
#include "objectives/classification.h"
#include "objectives/drop_path.h"

namespace tacit::testing {

void as_if_trained(NamedArrays& arrays) {
  for (auto& [name, array] : arrays) {
    if (!is_of_a_network(name) || name.find("running_") != std::string::npos) continue;
    const bool matrix = name.ends_with(".weight") && array.shape.size() > 1;
    const double bound = matrix ? std::sqrt(3. * array.shape[0] / array.count()) : 0.3;
    Random random(0, name);
    std::vector<float> values = array.values<float>();
    for (float& value : values) value += static_cast<float>(random.uniform(-bound, bound));
    array = Array::of(array.shape, values);
  }
}

TinyVit TinyVit::with_swiglu() const {
  TinyVit tiny = *this;
  tiny.vit = {.patch = 4, .dim = 24, .depth = 2, .heads = 2, .mlp_dim = 24, .swiglu = true, .grid{3, 5}};
  return tiny;
}

TinyVit TinyVit::with_wide_heads() const {
  TinyVit tiny = *this;
  tiny.vit.patch = tiny.vit.depth = tiny.vit.heads = 2;
  tiny.vit.dim = 128;
  tiny.view = {.batch = 4, .side = 14, .width = 20};
  return tiny;
}

TinyResult TinyVit::run(Backend& backend, Communicator* world) const {
  State state(backend);
  const Parameters parameters(state, "encoder", precision);
  OptimizerOptions layered = optimizer;
  layered.rule = with_layer_decay(optimizer.rule, layer_decay, vit.depth);
  const Optimizer descent(state, parameters, layered);
  TinySteps tiny{views(), steps, rate, loss_scale, program, false, saving};
  tiny.adjust_start = as_if_trained;

  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) -> TinyStep {
    Graph& graph = step_rate.graph();
    const PerStep per_step = tiny.inputs_of(graph);
    const int64_t rows = images[0].size(0), first = graph.ranks().rank * rows;
    const Tensor labels = per_step(DType::i32, {rows}, [=, this](int64_t step, Array& values) {
      std::vector<int32_t> own(rows);
      for (int64_t row = 0; row < rows; ++row) own[row] = static_cast<int32_t>((2 * (first + row) + step) % classes);
      values = Array::of({rows}, own);
    });
    const Scope scope(graph, parameters,
                      {.drop_path = draw_drop_path(images[0], {drop_path, 2 * vit.depth}, per_step)});
    const Tensor features =
        in_parts(images[0], [scope, this](const Tensor& part) { return vit(scope, standardized(scope, part)); });
    const Classification result = classification(classifier_head(classes)(scope, features), labels);
    return {result.loss, {{"accuracy", result.top1}}, descent.minimize(result.loss, {step_rate})};
  };
  return tiny.run(backend, world, state, trace);
}

}  // namespace tacit::testing
