#include "engine/parameters.h"

namespace tacit {
namespace {

VariableGroup* working_copy(State& state, const VariableGroup& weights, const std::string& name, DType precision) {
  return precision == DType::f32 ? nullptr : &state.mirror(weights, name, precision, VariableGroup::Role::copy);
}

}  // namespace

Parameters::Parameters(State& state, const std::string& name, DType precision, const std::string& statistics_name)
    : state(&state),
      weights(&state.add(name, DType::f32)),
      copy(working_copy(state, *weights, name, precision)),
      statistics(&state.add(statistics_name.empty() ? name : statistics_name, DType::f32)),
      precision(precision) {}

Parameters Parameters::ema(State& state, const std::string& name) const {
  Parameters other = *this;
  other.weights = &state.mirror(*weights, name, DType::f32, VariableGroup::Role::ema);
  other.copy = working_copy(state, *other.weights, name, precision);
  other.statistics = nullptr;
  other.trainable = false;
  return other;
}

Scope Scope::operator/(const std::string& name) const {
  Scope inner = *this;
  inner.prefix_ += name + ".";
  return inner;
}

Scope Scope::in_stage(int stage) const {
  Scope inner = *this;
  inner.stage_ = stage;
  return inner;
}

Scope Scope::with_frozen_statistics() const {
  Scope frozen = *this;
  frozen.mode_.statistics = Mode::Statistics::frozen;
  return frozen;
}

Tensor Scope::trained(VariableGroup& group, const std::string& name, const Shape& shape, Initializer initializer,
                      Variable::Role role) const {
  return graph_->variable(group, group.declare(prefix_ + name, shape, initializer, role, stage_))
      .with_gradient(mode_.training && parameters_.trainable);
}

Tensor Scope::parameter(const std::string& name, const Shape& shape, Initializer initializer,
                        Variable::Role role) const {
  return trained(*parameters_.weights, name, shape, initializer, role);
}

Tensor Scope::weight(const std::string& name, const Shape& shape, Initializer initializer) const {
  return trained(parameters_.copy ? *parameters_.copy : *parameters_.weights, name, shape, initializer,
                 Variable::Role::weight);
}

Tensor Scope::statistic(const std::string& name, const Shape& shape, Initializer initializer) const {
  VariableGroup* group = parameters_.statistics;
  if (group == nullptr) return {};
  return graph_->variable(*group, group->declare(prefix_ + name, shape, initializer, Variable::Role::norm, stage_));
}

}  // namespace tacit
