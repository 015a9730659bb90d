#include "engine/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine/state.h"

namespace tacit {

Graph& Tensor::graph() const {
  if (graph_ == nullptr) throw std::invalid_argument("an absent tensor is used as an operand");
  return *graph_;
}

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == count(), "reshaped", "as many elements as " + to_string(shape), {*this});
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Tensor Tensor::with_gradient(bool needed) const {
  Tensor result = *this;
  result.needs_gradient_ = needed;
  return result;
}

Tensor Tensor::like() const { return graph().make(dtype_, shape_); }

Tensor Graph::handle(int value, Shape shape) {
  Tensor tensor;
  tensor.graph_ = this;
  tensor.value_ = value;
  tensor.dtype_ = trace_.values[value].dtype;
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Graph::add(Value value, Shape shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 1; })) {
    throw std::invalid_argument("a tensor cannot have the shape " + to_string(shape));
  }
  value.count = element_count(shape);
  trace_.values.push_back(std::move(value));
  return handle(static_cast<int>(trace_.values.size()) - 1, std::move(shape));
}

Tensor Graph::make(DType dtype, Shape shape) { return add({Value::Kind::computed, dtype}, std::move(shape)); }

Tensor Graph::input(DType dtype, Shape shape) {
  Tensor tensor = add({Value::Kind::input, dtype}, std::move(shape));
  trace_.inputs.push_back(tensor.value());
  return tensor;
}

Tensor Graph::constant(Array contents) {
  Shape shape = contents.shape;
  const DType dtype = contents.dtype == DType::f64 ? DType::f32 : contents.dtype;
  return add({.kind = Value::Kind::constant, .dtype = dtype, .contents = std::move(contents)}, std::move(shape));
}

Tensor Graph::resident(Buffer memory, DType dtype, Shape shape) {
  return add({.kind = Value::Kind::resident, .dtype = dtype, .memory = std::move(memory)}, std::move(shape));
}

Tensor Graph::variable(const VariableGroup& group, const Variable& variable) {
  const auto [entry, is_new] = variables_.try_emplace({&group, &variable});
  if (is_new) entry->second = flat(group, variable.offset, variable.offset + element_count(variable.shape)).value();
  return handle(entry->second, variable.shape);
}

bool Graph::uses(const VariableGroup& group, const Variable& variable) const {
  return variables_.contains({&group, &variable});
}

Tensor Graph::flat(const VariableGroup& group, int64_t begin, int64_t end) {
  return add({.kind = Value::Kind::state, .dtype = group.dtype(), .group = &group, .offset = begin}, {end - begin});
}

Tensor Graph::flat(const VariableGroup& group) { return flat(group, 0, group.final_size()); }

void Graph::emit(Op op) { trace_.nodes.push_back({std::move(op), phase_}); }

void require(bool condition, std::string_view op, std::string_view needs, std::initializer_list<Tensor> given) {
  if (condition) return;
  std::string found;
  for (const Tensor& tensor : given) {
    found += fmt::format("{}{} {}", found.empty() ? "" : ", ", name_of(tensor.dtype()), to_string(tensor.shape()));
  }
  throw std::invalid_argument(fmt::format("{} needs {}, and was given {}", op, needs, found));
}

}  // namespace tacit
