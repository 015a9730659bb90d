// Tracing. Models and objectives are plain functions on Tensor handles; calling one computes nothing,
// and records its ops in a Graph.
#pragma once

#include <concepts>
#include <functional>
#include <map>

#include "engine/communicator.h"
#include "engine/trace.h"

namespace tacit {

class Graph;
struct Variable;

// A cheap handle on a value of a graph, which must outlive it. Default-constructed, it is absent.
class Tensor {
 public:
  Tensor() = default;
  explicit operator bool() const { return graph_ != nullptr; }

  Graph& graph() const;
  int value() const { return value_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  // Negative axes count from the end.
  int64_t size(int axis) const { return shape_.at(axis < 0 ? axis + rank() : axis); }
  int64_t count() const { return element_count(shape_); }
  bool needs_gradient() const { return needs_gradient_; }

  // The same memory under another shape, with the same gradient.
  Tensor reshaped(Shape shape) const;
  // The same value, as a leaf to differentiate by or as a constant.
  Tensor with_gradient(bool needed = true) const;
  // A new value like this one, for an op to write.
  Tensor like() const;

  template <std::derived_from<Operand> T>
  operator T() const {  // Implicit, so that an op's fields are initialised from tensors.
    T operand;
    operand.dtype = dtype_;
    operand.value = value_;
    return operand;
  }

 private:
  friend class Graph;
  Graph* graph_ = nullptr;
  int value_ = -1;
  DType dtype_ = DType::none;
  Shape shape_;
  bool needs_gradient_ = false;
};

// Given the gradient of an op's result, traces that of each input. Unwanted ones are pruned later.
using GradientRule = std::function<std::vector<Tensor>(const Tensor& dy)>;

// A stretch of a network. It may be traced again in the backward pass, so it captures by value.
using Subnetwork = std::function<Tensor(const Tensor& x)>;

// What the functions of engine/recompute.h do.
struct MemorySaving {
  int parts = 1;
  bool recompute = false;
};

class Graph {
 public:
  explicit Graph(Ranks ranks = {}, MemorySaving saving = {}) : ranks_(ranks), saving_(saving) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Ranks ranks() const { return ranks_; }
  MemorySaving saving() const { return saving_; }
  const Trace& trace() const { return trace_; }

  // Fed at each launch, in the order of these calls.
  Tensor input(DType dtype, Shape shape);
  Tensor constant(Array contents);
  // Read-only memory that is already on the device.
  Tensor resident(Buffer memory, DType dtype, Shape shape);
  Tensor variable(const VariableGroup& group, const Variable& variable);
  bool uses(const VariableGroup& group, const Variable& variable) const;
  // Elements [begin, end) of a group, or all of them.
  Tensor flat(const VariableGroup& group, int64_t begin, int64_t end);
  Tensor flat(const VariableGroup& group);

  // Names the nodes from here on, for listings and profilers.
  void begin_phase(std::string name) { phase_ = std::move(name); }

  // For the authors of ops: make the outputs, emit the op, and attach its gradient rule.
  Tensor make(DType dtype, Shape shape);
  void emit(Op op);
  Tensor differentiable(const Tensor& result, std::vector<Tensor> inputs, GradientRule rule);

  // subnetwork(x), whose activations are dropped and traced again when the backward pass gets here.
  Tensor recomputed(const Tensor& x, const Subnetwork& subnetwork);

  // What batch norm must know about the ops being traced.
  struct Pass {
    int part = 0, parts = 1;  // They see this one of the equal runs of each rank's rows.
    bool repeated = false;    // They have been traced before, and must not change state again.
  };
  Pass pass;

  // Traces the backward pass: d loss / d leaf, for each leaf. Gradients of state are fp32.
  std::vector<Tensor> gradients(const Tensor& loss, const std::vector<Tensor>& leaves);

 private:
  struct TapeEntry {
    Tensor result;
    std::vector<Tensor> inputs;
    GradientRule rule;
    Subnetwork subnetwork;  // In place of the rule, for `recomputed`.
  };

  void walk_tape_back(size_t begin, std::map<int, Tensor>& gradient_of);
  DType gradient_type(const Tensor& x) const { return trace_.values[x.value()].group ? DType::f32 : x.dtype(); }

  Tensor handle(int value, Shape shape);
  Tensor add(Value value, Shape shape);
  void check_state_is_unchanged(int backward_begin) const;

  Ranks ranks_;
  MemorySaving saving_;
  Trace trace_;
  std::string phase_ = "forward";
  std::vector<TapeEntry> tape_;
  std::map<std::pair<const VariableGroup*, const Variable*>, int> variables_;
};

// Throws std::invalid_argument, naming the op, what it needs and the tensors that it was given.
void require(bool condition, std::string_view op, std::string_view needs, std::initializer_list<Tensor> given);

}  // namespace tacit
