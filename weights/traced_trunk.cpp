#include "weights/traced_trunk.h"

#include <algorithm>

#include "engine/reference/reference_backend.h"
#include "engine/work.h"

namespace tacit {

TracedTrunk::TracedTrunk(const Model& model)
    : backend_(make_reference_backend(world_)), state_(*backend_), parameters_(state_, "encoder", DType::f32) {
  const Tensor image = graph_.input(DType::f32, {1, model.image_size.height, model.image_size.width, model.channels()});
  model.trunk(Scope(graph_, parameters_, {.training = false}), image);
}

std::vector<std::pair<std::string, Shape>> TracedTrunk::tensors() const {
  std::vector<std::pair<std::string, Shape>> all;
  for (const VariableGroup* group : {parameters_.weights, parameters_.statistics}) {
    for (const Variable& variable : group->variables()) all.emplace_back(variable.name, saved_shape(variable));
  }
  return all;
}

std::string TracedTrunk::name_of(int value) const {
  const Value& state = trace().values.at(value);
  if (state.group == nullptr) throw std::invalid_argument("the value is not a variable of the trunk");
  return std::ranges::find(state.group->variables(), state.offset, &Variable::offset)->name;
}

double gflop_per_image(const Model& model) {
  const TracedTrunk trunk(model);
  Work work;
  for (const Node& node : trunk.trace().nodes) work += work_of(trunk.trace(), node);
  return 1e-9 * static_cast<double>(work.flops);
}

}  // namespace tacit
