// The nodes of an ONNX graph, as they are written.
#pragma once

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

// The graph's one input, and its one output.
constexpr const char *input_name = "images", *output_name = "features";

struct Node {
  std::string type;
  std::vector<std::string> inputs;  // The names of other nodes' outputs, or of the trunk's tensors.
  std::string output;
  std::string attributes;  // Those below, back to back.
};
// In the order in which they run.
using Nodes = std::vector<Node>;

// Appends a node, and returns the name that it gives its output.
std::string append(Nodes& nodes, const std::string& type, std::vector<std::string> inputs, std::string attributes = "");

std::string attribute(std::string_view name, const std::vector<int64_t>& values);
std::string attribute(std::string_view name, float value);
std::string attribute(std::string_view name, const Array& value);
std::string integer_attribute(std::string_view name, int64_t value);

// A TensorProto of fp32.
std::string tensor_message(const std::string& name, const Array& array);
// The nodes as fields of a GraphProto.
std::string node_fields(const Nodes& nodes);

}  // namespace tacit::onnx
