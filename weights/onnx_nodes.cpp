#include "weights/onnx_nodes.h"

#include <fmt/core.h>

#include "io/protobuf.h"

namespace tacit::onnx {
namespace {

using protobuf::field;

struct NodeField {
  static constexpr int input = 1, output = 2, name = 3, op_type = 4, attribute = 5;
};
struct AttributeField {
  static constexpr int name = 1, real = 2, integer = 3, tensor = 5, integers = 8, type = 20;
  static constexpr int64_t real_type = 1, integer_type = 2, tensor_type = 4, integers_type = 7;
};

std::string typed_attribute(std::string_view name, int64_t type, const std::string& value_fields) {
  return field(NodeField::attribute,
               field(AttributeField::name, name) + field(AttributeField::type, type) + value_fields);
}

}  // namespace

std::string append(Nodes& nodes, const std::string& type, std::vector<std::string> inputs, std::string attributes) {
  nodes.push_back({type, std::move(inputs), fmt::format("{}_{}", type, nodes.size()), std::move(attributes)});
  return nodes.back().output;
}

std::string attribute(std::string_view name, const std::vector<int64_t>& values) {
  std::string fields;
  for (const int64_t value : values) fields += field(AttributeField::integers, value);
  return typed_attribute(name, AttributeField::integers_type, fields);
}

std::string attribute(std::string_view name, float value) {
  return typed_attribute(name, AttributeField::real_type, field(AttributeField::real, value));
}

std::string attribute(std::string_view name, const Array& value) {
  return typed_attribute(name, AttributeField::tensor_type, field(AttributeField::tensor, tensor_message("", value)));
}

std::string integer_attribute(std::string_view name, int64_t value) {
  return typed_attribute(name, AttributeField::integer_type, field(AttributeField::integer, value));
}

std::string tensor_message(const std::string& name, const Array& array) {
  std::string fields = field(TensorField::name, name) + field(TensorField::data_type, float_type);
  for (const int64_t size : array.shape) fields += field(TensorField::dims, size);
  return fields + field(TensorField::raw_data, {reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()});
}

std::string node_fields(const Nodes& nodes) {
  std::string all;
  for (const Node& node : nodes) {
    std::string fields;
    for (const std::string& input : node.inputs) fields += field(NodeField::input, input);
    fields += field(NodeField::output, node.output);
    if (!node.second_output.empty()) fields += field(NodeField::output, node.second_output);
    fields += field(NodeField::name, node.output) + field(NodeField::op_type, node.type) + node.attributes;
    all += field(GraphField::node, fields);
  }
  return all;
}

}  // namespace tacit::onnx
