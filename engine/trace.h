// A recorded step as plain data: what the passes read and rewrite.
#pragma once

#include <string>
#include <vector>

#include "engine/array.h"
#include "engine/backend.h"

namespace tacit {

class VariableGroup;

struct Value {
  enum class Kind : uint8_t { computed, input, constant, state, resident };
  Kind kind;
  DType dtype;
  int64_t count;
  const VariableGroup* group = nullptr;  // state: where it lives,
  int64_t offset = 0;                    // in elements.
  Array contents;                        // constant
  Buffer memory;                         // resident

  // Whether both are state, and share an element.
  bool overlaps(const Value& other) const {
    return group != nullptr && group == other.group && offset < other.offset + other.count &&
           other.offset < offset + count;
  }
};

struct Node {
  Op op;
  std::string phase;
  int beside = 0;     // So many of the next nodes may run while this one does.
  bool once = false;  // It reads only constants and frozen state, and what it writes lasts from run to run.
};

// Nodes run in the order listed.
struct Trace {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<int> inputs, outputs;
};

// The nodes that touch one value, in order and once for each operand. An update is in both lists.
struct Uses {
  std::vector<int> writers, readers;
  bool is_output = false;

  bool only_read_by(int node) const { return !is_output && readers.size() == 1 && readers[0] == node; }
};
std::vector<Uses> find_uses(const Trace& trace);

// The last node before `end` that touches any part of this state, or -1.
int last_touch(const Trace& trace, const std::vector<Uses>& uses, const Value& state, int end);

// Whether the order of the two matters: one writes memory that the other touches.
bool conflict(const Trace& trace, const Op& a, const Op& b);

// A line for each node.
std::string to_string(const Trace& trace);

}  // namespace tacit
