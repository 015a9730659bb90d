#include "engine/state.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "engine/error.h"

namespace tacit {
namespace {

constexpr int64_t variable_alignment = 128;  // Elements: 256 bytes even for 16-bit types.

DType saved_type(DType dtype) { return size_of(dtype) == 2 ? DType::f32 : dtype; }

// [matrices, rows, columns] -> [matrices, columns, rows]
template <size_t element_bytes>
void transpose(const std::byte* from, std::byte* to, int64_t matrices, int64_t rows, int64_t columns) {
  for (int64_t m = 0; m < matrices; ++m) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) {
        std::memcpy(to + ((m * columns + c) * rows + r) * element_bytes,
                    from + ((m * rows + r) * columns + c) * element_bytes, element_bytes);
      }
    }
  }
}

enum class Direction : uint8_t { to_device, from_device };

// Copies one variable of a saved type, moving a filter's channels between last and second place.
void copy_variable(const std::byte* from, std::byte* to, const Shape& shape, DType dtype, Direction direction) {
  if (shape.size() != 4) return convert(from, dtype, to, dtype, element_count(shape));
  int64_t rows = shape[1] * shape[2], columns = shape[3];
  if (direction == Direction::to_device) std::swap(rows, columns);
  (size_of(dtype) == 8 ? transpose<8> : transpose<4>)(from, to, shape[0], rows, columns);
}

// From a saved array to its place in a group.
void place_variable(const Array& saved, std::byte* to, const Variable& variable) {
  if (!variable.shard) return copy_variable(saved.bytes.data(), to, variable.shape, saved.dtype, Direction::to_device);
  const size_t row_bytes = variable.shape[1] * size_of(saved.dtype), rows = variable.shard.filled(variable.shape[0]);
  if (rows > 0) std::memcpy(to, &saved.bytes[variable.shard.first * row_bytes], rows * row_bytes);
}

// Joins the ranks' runs of `run_bytes` into `whole`, as far as that reaches, a piece at a time.
void gather_runs(Backend& backend, Communicator& world, const std::byte* run, size_t run_bytes,
                 std::span<std::byte> whole) {
  constexpr size_t longest_piece = 16 << 20;
  const size_t ranks = world.ranks().count;
  std::vector<std::byte> mine, all;
  for (size_t done = 0; done < run_bytes; done += mine.size()) {
    mine.resize(std::min(longest_piece, run_bytes - done));
    all.resize(ranks * mine.size());
    backend.download(mine, run + done);
    world.all_gather(mine, all.data());
    for (size_t rank = 0, at = done; rank < ranks && at < whole.size(); ++rank, at += run_bytes) {
      std::memcpy(&whole[at], &all[rank * mine.size()], std::min(mine.size(), whole.size() - at));
    }
  }
}

// Each variable's draws are keyed by its name, so their order does not matter.
void draw_on_all_cores(const std::vector<std::pair<const Variable*, Array*>>& variables, uint64_t seed) {
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async | std::launch::deferred, [&] {
      for (size_t i = next++; i < variables.size(); i = next++)
        *variables[i].second = initial_value(*variables[i].first, seed);
    });
  }
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace

Shape saved_shape(const Variable& variable) {
  const Shape& shape = variable.shape;
  if (variable.shard) return {variable.shard.whole_rows, shape[1]};
  return shape.size() == 4 ? Shape{shape[0], shape[3], shape[1], shape[2]} : shape;
}

const Variable& VariableGroup::declare(const std::string& name, const Shape& shape, Initializer initializer,
                                       Variable::Role role, std::optional<int> stage) {
  if (const auto known = layout_->index.find(name); known != layout_->index.end()) {
    const Variable& variable = layout_->variables[known->second];
    if (variable.shape == shape) return variable;
    throw std::invalid_argument(
        fmt::format("{}.{} is used as {} and as {}", name_, name, to_string(variable.shape), to_string(shape)));
  }
  if (layout_->final) {
    throw std::invalid_argument(fmt::format("{}.{} is first used after its group was laid out", name_, name));
  }
  layout_->index[name] = layout_->variables.size();
  const Variable& variable =
      layout_->variables.emplace_back(Variable{name, shape, layout_->size, initializer, role, stage});
  layout_->size += round_up(element_count(shape), variable_alignment);
  return variable;
}

const Variable& VariableGroup::declare_shard(const std::string& name, const Shape& whole, Ranks ranks,
                                             Initializer initializer) {
  if (whole.size() != 2) throw std::invalid_argument(fmt::format("{}.{} is sharded, and no matrix", name_, name));
  declare(name, {Shard::length(whole[0], ranks), whole[1]}, initializer);
  Variable& variable = layout_->variables[layout_->index.at(name)];
  variable.shard = Shard::of(whole[0], ranks);
  return variable;
}

bool VariableGroup::has_shards() const {
  return std::ranges::any_of(variables(), [](const Variable& variable) { return static_cast<bool>(variable.shard); });
}

int64_t VariableGroup::final_size() const {
  layout_->final = true;
  return layout_->size;
}

std::byte* VariableGroup::data() const {
  if (!memory_) throw std::invalid_argument(fmt::format("the state \"{}\" is used before it is written", name_));
  return memory_.get();
}

VariableGroup& State::add(const std::string& name, DType dtype) {
  VariableGroup& group = groups_.emplace_back();
  group.name_ = name;
  group.dtype_ = dtype;
  group.layout_ = std::make_shared<VariableGroup::Layout>();
  return group;
}

VariableGroup& State::mirror(const VariableGroup& source, const std::string& name, DType dtype,
                             VariableGroup::Role role) {
  VariableGroup& group = add(name, dtype);
  group.role_ = role;
  group.source_ = &source;
  group.layout_ = source.layout_;
  return group;
}

const VariableGroup* State::find(const std::string& name) const {
  const auto found = std::ranges::find(groups_, name, &VariableGroup::name);
  return found == groups_.end() ? nullptr : &*found;
}

std::vector<const VariableGroup*> State::origins_of(const std::string& name) const {
  std::vector<const VariableGroup*> origins;
  for (const VariableGroup& group : groups_) {
    if (group.name_ == name && group.saved()) origins.push_back(group.source_ ? group.source_ : &group);
  }
  return origins;
}

size_t State::bytes() const {
  size_t total = 0;
  for (const VariableGroup& group : groups_) total += group.layout_->size * size_of(backend_.storage(group.dtype_));
  return total;
}

size_t State::saved_bytes() const {
  size_t total = 0;
  for (const VariableGroup& group : groups_) total += group.saved() ? group.layout_->size * sizeof(float) : 0;
  return total;
}

NamedArrays State::initial_values(uint64_t seed, NamedArrays given) const {
  std::vector<std::pair<const Variable*, Array*>> to_draw;
  NamedArrays arrays;
  for (const VariableGroup& group : groups_) {
    if (group.role_ != VariableGroup::Role::own) continue;
    for (const Variable& variable : group.variables()) {
      const std::string name = group.name_ + "." + variable.name;
      if (given.contains(name)) {
        arrays[name] = std::move(given.at(name));
      } else {
        to_draw.emplace_back(&variable, &arrays[name]);
      }
    }
  }
  draw_on_all_cores(to_draw, seed);
  for (const VariableGroup& group : groups_) {
    if (!group.saved() || group.role_ == VariableGroup::Role::own) continue;
    for (const Variable& variable : group.variables()) {
      arrays[group.name_ + "." + variable.name] = group.role_ == VariableGroup::Role::ema
                                                      ? arrays.at(group.source_->name_ + "." + variable.name)
                                                      : Array(saved_type(group.dtype_), saved_shape(variable));
    }
  }
  return arrays;
}

void State::freeze() {
  for (VariableGroup& group : groups_) group.frozen_ = true;
}

void State::write(const NamedArrays& arrays) {
  for (const VariableGroup& group : groups_) {
    if (group.frozen_) throw std::logic_error("frozen state cannot be written");
    if (!group.saved()) continue;
    for (const Variable& variable : group.variables()) {
      const std::string name = group.name_ + "." + variable.name;
      const auto found = arrays.find(name);
      if (found == arrays.end()) throw InputError(fmt::format("the tensor {} is missing", name));
      if (found->second.shape != saved_shape(variable)) {
        throw InputError(fmt::format("the tensor {} has the shape {}, and the model needs {}", name,
                                     to_string(found->second.shape), to_string(saved_shape(variable))));
      }
    }
  }

  const auto upload = [&](VariableGroup& group, const Array& flat) {
    const DType stored = backend_.storage(group.dtype_);
    if (!group.memory_) group.memory_ = backend_.allocate(std::max<size_t>(1, flat.count() * size_of(stored)));
    if (stored == flat.dtype) return backend_.upload(group.data(), flat.bytes);
    backend_.upload(group.data(), flat.as(stored).bytes);
  };
  Array flat;  // One for all groups, as mapping fresh pages takes longer than filling them.
  for (VariableGroup& group : groups_) {
    if (group.role_ == VariableGroup::Role::copy) continue;
    flat.dtype = saved_type(backend_.storage(group.dtype_));
    flat.shape = {group.final_size()};
    flat.bytes.clear();
    flat.bytes.resize(group.final_size() * size_of(flat.dtype));
    for (const Variable& variable : group.variables()) {
      if (!group.saved()) break;
      const Array& given = arrays.at(group.name_ + "." + variable.name);
      const Array converted = given.dtype == flat.dtype ? Array() : given.as(flat.dtype);
      place_variable(given.dtype == flat.dtype ? given : converted, &flat.bytes[variable.offset * size_of(flat.dtype)],
                     variable);
    }
    upload(group, flat);
    for (VariableGroup& other : groups_) {
      if (other.role_ == VariableGroup::Role::copy && other.source_ == &group) upload(other, flat);
    }
  }
}

NamedArrays State::read() const {
  NamedArrays arrays;
  for (const VariableGroup& group : groups_) {
    if (!group.saved()) continue;
    int64_t end = 0;  // Shards at the end of the group stay on the device.
    for (const Variable& variable : group.variables()) {
      if (!variable.shard) end = variable.offset + element_count(variable.shape);
    }
    if (end == 0) continue;
    Array flat(backend_.storage(group.dtype_), {end});
    backend_.download(flat.bytes, group.data());
    if (flat.dtype != saved_type(flat.dtype)) flat = flat.as(saved_type(flat.dtype));
    for (const Variable& variable : group.variables()) {
      if (variable.shard) continue;
      Array& array = arrays[group.name_ + "." + variable.name] = Array(flat.dtype, saved_shape(variable));
      copy_variable(&flat.bytes[variable.offset * size_of(flat.dtype)], array.bytes.data(), variable.shape, flat.dtype,
                    Direction::from_device);
    }
  }
  return arrays;
}

NamedArrays State::gather(Communicator& world, bool keep) const {
  NamedArrays arrays = keep ? read() : NamedArrays();
  for (const VariableGroup& group : groups_) {
    const DType stored = backend_.storage(group.dtype_);
    for (const Variable& variable : group.variables()) {
      if (!group.saved() || !variable.shard) continue;
      Array whole = keep ? Array(stored, saved_shape(variable)) : Array();
      gather_runs(backend_, world, group.data() + variable.offset * size_of(stored),
                  element_count(variable.shape) * size_of(stored), whole.bytes);
      if (!keep) continue;
      arrays[group.name_ + "." + variable.name] =
          stored == saved_type(stored) ? std::move(whole) : whole.as(saved_type(stored));
    }
  }
  return arrays;
}

}  // namespace tacit
