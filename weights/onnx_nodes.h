// The nodes of an ONNX graph, as they are written.
#pragma once

#include <numbers>
#include <string>
#include <string_view>
#include <vector>

#include "engine/array.h"

namespace tacit::onnx {

// Field numbers and constants, from onnx.proto.
struct GraphField {
  static constexpr int node = 1, name = 2, initializer = 5, input = 11, output = 12;
};
struct TensorField {
  static constexpr int dims = 1, data_type = 2, name = 8, raw_data = 9;
};
constexpr int64_t float_type = 1;

// The graph's one input, and its first output.
constexpr const char *input_name = "images", *output_name = "features";

struct Node {
  std::string type;
  std::vector<std::string> inputs;  // The names of other nodes' outputs, or of the trunk's tensors.
  std::string output;
  std::string attributes;     // Those below, back to back.
  std::string second_output;  // Of the few ops that have one.
};
// In the order in which they run.
using Nodes = std::vector<Node>;

// Appends a node, and returns the name that it gives its output.
std::string append(Nodes& nodes, const std::string& type, std::vector<std::string> inputs, std::string attributes = "");

std::string attribute(std::string_view name, const std::vector<int64_t>& values);
std::string attribute(std::string_view name, float value);
std::string attribute(std::string_view name, const Array& value);
std::string integer_attribute(std::string_view name, int64_t value);

// Appends nodes that are written by hand. Each function returns the name of its result.
struct Writer {
  using Value = std::string;

  Value op(const std::string& type, std::vector<Value> inputs, std::string attributes = "") {
    return append(nodes, type, std::move(inputs), std::move(attributes));
  }
  Value constant(const Array& values) { return op("Constant", {}, attribute("value", values)); }
  Value integers(const std::vector<int64_t>& values) { return op("Constant", {}, attribute("value_ints", values)); }
  Value with_number(const std::string& type, const Value& x, double number) {
    return op(type, {x, op("Constant", {}, attribute("value_float", static_cast<float>(number)))});
  }
  Value gelu(const Value& x) {
    const Value twice_phi = with_number("Add", op("Erf", {with_number("Div", x, std::numbers::sqrt2)}), 1);
    return with_number("Mul", op("Mul", {x, twice_phi}), 0.5);
  }
  // 0 keeps a size, and -1 takes what is left.
  Value reshaped(const Value& x, const Shape& shape) { return op("Reshape", {x, integers(shape)}); }
  Value transposed(const Value& x, const std::vector<int64_t>& axes) {
    return op("Transpose", {x}, attribute("perm", axes));
  }
  Value sliced(const Value& x, int64_t axis, int64_t begin, int64_t count) {
    return op("Slice", {x, integers({begin}), integers({begin + count}), integers({axis})});
  }
  Value joined(const Value& a, const Value& b, int64_t axis) {
    return op("Concat", {a, b}, integer_attribute("axis", axis));
  }

  Nodes nodes;
};

// A TensorProto of fp32.
std::string tensor_message(const std::string& name, const Array& array);
// The nodes as fields of a GraphProto.
std::string node_fields(const Nodes& nodes);

}  // namespace tacit::onnx
