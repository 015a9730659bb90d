// Everything that outlives a step: weights, statistics, optimiser buffers, queues.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "engine/array.h"
#include "engine/backend.h"
#include "engine/shard.h"

namespace tacit {

// How a variable starts. Draws are keyed by the seed and the variable's name.
struct Initializer {
  enum class Kind : uint8_t { constant, normal, uniform, unit_rows, sine_positions, cosine_filters };
  Kind kind = Kind::constant;
  double scale = 0;

  static Initializer constant(double value) { return {Kind::constant, value}; }
  static Initializer normal(double deviation) { return {Kind::normal, deviation}; }
  static Initializer uniform(double bound) { return {Kind::uniform, bound}; }
  // Gaussian rows, scaled to length 1.
  static Initializer unit_rows() { return {Kind::unit_rows, 1}; }
  // For filters: the discrete cosine basis over their pixels and channels, smoothest first, each with both signs.
  static Initializer cosine_filters() { return {Kind::cosine_filters, 1}; }
  // For [1, 1 + patches, dim]: zeros, and then the sines and cosines of each patch's row and of its column.
  static Initializer sine_positions(int64_t columns) { return {Kind::sine_positions, static_cast<double>(columns)}; }
};

struct Variable {
  // What a trained variable does. Optimisers may spare all but the weights their decay and adaptation.
  enum class Role : uint8_t {
    weight,  // Filters and matrices.
    bias,    // Also a transformer's tokens and positions.
    norm,    // A norm's gamma and beta, and LayerScale.
  };

  std::string name;
  Shape shape;
  int64_t offset;  // In elements, from the start of its group.
  Initializer initializer;
  Role role;
  // In a trunk: 0 for what is in no stage, such as the stem, and then the stages from 1. Heads have none.
  std::optional<int> stage;
  Shard shard;  // If set, the variable differs by rank, and `shape` is that of this rank's run of rows.
};

// As it is outside the device: see State.
Shape saved_shape(const Variable& variable);
// Of that shape.
Array initial_value(const Variable& variable, uint64_t seed);

// Variables of one type in one flat buffer, so that a single kernel or collective covers them all.
// The gaps that align them hold zeros.
class VariableGroup {
 public:
  // All but `own` mirror another group: they have its variables, at the same offsets.
  enum class Role : uint8_t {
    own,          // Starts from its initialisers. Saved.
    ema,          // A moving average: starts as its source does. Saved.
    accumulator,  // Starts at zero. Saved.
    copy,         // Set from its source whenever that is written from the host.
    workspace,    // Starts at zero.
  };

  // Adds a variable, or returns the one of that name.
  const Variable& declare(const std::string& name, const Shape& shape, Initializer initializer = {},
                          Variable::Role role = Variable::Role::weight, std::optional<int> stage = {});
  // The same for this rank's run of a matrix. Its gradient is not summed over ranks.
  const Variable& declare_shard(const std::string& name, const Shape& whole, Ranks ranks, Initializer initializer = {});
  bool has_shards() const;
  const std::deque<Variable>& variables() const { return layout_->variables; }
  // The element count, gaps included. No variable can be added once it has been asked for.
  int64_t final_size() const;

  const std::string& name() const { return name_; }
  // The group that this one mirrors, or null.
  const VariableGroup* source() const { return source_; }
  DType dtype() const { return dtype_; }
  // Whether its contents will never change again.
  bool frozen() const { return frozen_; }
  // Throws before the state's first `write`.
  std::byte* data() const;

 private:
  friend class State;
  struct Layout {
    std::deque<Variable> variables;
    std::map<std::string, size_t> index;
    int64_t size = 0;
    bool final = false;
  };

  bool saved() const { return role_ != Role::copy && role_ != Role::workspace; }

  std::string name_;
  DType dtype_ = DType::none;
  Role role_ = Role::own;
  bool frozen_ = false;
  const VariableGroup* source_ = nullptr;
  std::shared_ptr<Layout> layout_;
  Buffer memory_;
};

// Outside the device, a variable is called "<group>.<variable>", 16-bit floats are widened, and
// four-dimensional ones are in PyTorch's order: [filters, channels, height, width]. A sharded
// one is the whole matrix, so what one number of ranks has saved suits any other.
class State {
 public:
  explicit State(Backend& backend) : backend_(backend) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  VariableGroup& add(const std::string& name, DType dtype);
  VariableGroup& mirror(const VariableGroup& source, const std::string& name, DType dtype, VariableGroup::Role role);
  const std::deque<VariableGroup>& groups() const { return groups_; }
  // The first group of that name, or null.
  const VariableGroup* find(const std::string& name) const;

  // The groups that a network's tensors start from: those of that name, or for a moving average its source.
  std::vector<const VariableGroup*> origins_of(const std::string& name) const;

  // Device memory that the groups need.
  size_t bytes() const;
  // Of what `read` gives, and so of a checkpoint, on one rank.
  size_t saved_bytes() const;

  // A variable that `given` has starts from that, and so does its moving average.
  NamedArrays initial_values(uint64_t seed, NamedArrays given = {}) const;
  // Allocates on first use. Throws InputError, before it changes anything, for a missing or mis-shaped array.
  void write(const NamedArrays& arrays);
  // Ends all writing, so that programs may work out once what follows from the state alone.
  void freeze();
  // Leaves out the sharded variables.
  NamedArrays read() const;
  // With them. All ranks call it together, and those that do not `keep` the result get nothing.
  NamedArrays gather(Communicator& world, bool keep = true) const;

 private:
  Backend& backend_;
  std::deque<VariableGroup> groups_;
};

}  // namespace tacit
