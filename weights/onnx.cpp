#include "weights/onnx.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/error.h"
#include "io/protobuf.h"
#include "io/stored_array.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

using protobuf::field;
using protobuf::fields_in;

// Field numbers and constants, from onnx.proto.
struct ModelField {
  static constexpr int ir_version = 1, producer_name = 2, graph = 7, opset_import = 8, metadata = 14;
};
struct GraphField {
  static constexpr int node = 1, name = 2, initializer = 5, input = 11, output = 12;
};
struct NodeField {
  static constexpr int input = 1, output = 2, name = 3, op_type = 4, attribute = 5;
};
struct AttributeField {
  static constexpr int name = 1, real = 2, integers = 8, type = 20;
  static constexpr int64_t real_type = 1, integers_type = 7;
};
struct TensorField {
  static constexpr int dims = 1, data_type = 2, name = 8, raw_data = 9;
};
struct EntryField {
  static constexpr int key = 1, value = 2;
};
constexpr int64_t float_type = 1;
constexpr int64_t ir_version = 7, opset_version = 13;  // Of 2020, so that old runtimes read the file too.

std::string file_start() {
  return field(ModelField::ir_version, ir_version) + field(ModelField::producer_name, "tacit");
}

// The last field of every file, so that one without it is cut short.
std::string file_end() {
  constexpr int version = 2;
  return field(ModelField::opset_import, field(version, opset_version));
}

std::string attribute(std::string_view name, const std::vector<int64_t>& values) {
  std::string fields = field(AttributeField::name, name) + field(AttributeField::type, AttributeField::integers_type);
  for (const int64_t value : values) fields += field(AttributeField::integers, value);
  return field(NodeField::attribute, fields);
}

std::string attribute(std::string_view name, float value) {
  return field(NodeField::attribute, field(AttributeField::name, name) +
                                         field(AttributeField::type, AttributeField::real_type) +
                                         field(AttributeField::real, value));
}

// The window's input may begin with rows or columns of zeros, which become padding.
std::string attributes_of(const op::Window& w, int64_t zero_rows = 0, int64_t zero_columns = 0) {
  const auto after = [&](int64_t in, int64_t out) {
    return std::max(w.pad, (out - 1) * w.stride + w.size - w.pad - in);
  };
  return attribute("kernel_shape", {w.size, w.size}) + attribute("strides", {w.stride, w.stride}) +
         attribute("pads", {w.pad + zero_rows, w.pad + zero_columns, after(w.height, w.out_height),
                            after(w.width, w.out_width)});
}

// A ValueInfoProto of floats, [batch, sizes...].
std::string batch_of(std::string_view name, const Shape& sizes) {
  constexpr int value_name = 1, value_type = 2, tensor_type = 1, element_type = 1, shape = 2;
  constexpr int dimension = 1, fixed_size = 1, named_size = 2;
  std::string dimensions = field(dimension, field(named_size, "batch"));
  for (const int64_t size : sizes) dimensions += field(dimension, field(fixed_size, size));
  return field(value_name, name) +
         field(value_type, field(tensor_type, field(element_type, float_type) + field(shape, dimensions)));
}

std::string initializer(const std::string& name, const Array& array) {
  std::string fields = field(TensorField::name, name) + field(TensorField::data_type, float_type);
  for (const int64_t size : array.shape) fields += field(TensorField::dims, size);
  return fields + field(TensorField::raw_data, {reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()});
}

// Gives each op of a trace its ONNX nodes, which work on NCHW where ours work on NHWC.
class Translator {
 public:
  explicit Translator(const TracedTrunk& trunk) : trunk_(trunk), names_{{trunk.trace().inputs[0], "images"}} {
    for (const Node& node : trunk.trace().nodes) std::visit([&](const auto& op) { add(op); }, node.op);
    nodes_.push_back({"Flatten", {nodes_.back().output}, "features", ""});
  }

  std::string fields() const {
    std::string all;
    for (const OnnxNode& node : nodes_) {
      std::string fields;
      for (const std::string& input : node.inputs) fields += field(NodeField::input, input);
      all +=
          field(GraphField::node, fields + field(NodeField::output, node.output) + field(NodeField::name, node.output) +
                                      field(NodeField::op_type, node.type) + node.attributes);
    }
    return all;
  }

 private:
  struct OnnxNode {
    std::string type;
    std::vector<std::string> inputs;
    std::string output, attributes;
  };

  std::string name(const Operand& operand) const {
    return names_.contains(operand.value) ? names_.at(operand.value) : trunk_.name_of(operand.value);
  }
  void emit(const Operand& y, const std::string& type, std::vector<std::string> inputs, std::string attributes = "") {
    names_[y.value] = fmt::format("{}_{}", type, nodes_.size());
    nodes_.push_back({type, std::move(inputs), name(y), std::move(attributes)});
  }
  void finish(const Operand& y, const Operand& residual, bool relu) {
    if (residual) emit(y, "Add", {name(y), name(residual)});
    if (relu) emit(y, "Relu", {name(y)});
  }

  void give_bias(const Operand& x, const Operand& bias) {
    if (nodes_.back().type != "Conv" || nodes_.back().output != name(x)) {
      throw std::invalid_argument("a bias has an ONNX form here only right after its convolution");
    }
    nodes_.back().inputs.push_back(name(bias));
  }

  void add(const op::Conv& op) {
    const op::Window& w = op.window;
    const auto joined = joined_.find(op.x.value);
    if (joined == joined_.end()) return emit(op.y, "Conv", {name(op.x), name(op.w)}, attributes_of(w));
    const op::Concat& padded = joined->second;  // Zeros, and then the image.
    const int64_t pixels = padded.a_width / w.channels;
    emit(op.y, "Conv", {name(padded.b), name(op.w)},
         padded.rows == 1 ? attributes_of(w, pixels / w.width, 0) : attributes_of(w, 0, pixels));
  }
  // A linear layer on the whole map has its weight shaped as filters of that size.
  void add(const op::Matmul& op) { emit(op.y, "Conv", {name(op.a), name(op.b)}); }
  void add(const op::MaxPool& op) { emit(op.y, "MaxPool", {name(op.x)}, attributes_of(op.window)); }
  void add(const op::MeanPool& op) { emit(op.y, "GlobalAveragePool", {name(op.x)}); }
  // These two only prepare a convolution's padding or a batch norm's moments, whose node stands for them.
  static void add(const op::Fill& /*zeros*/) {}
  void add(const op::Concat& op) { joined_.emplace(op.y.value, op); }
  void add(const op::BatchNorm& op) {
    const op::Concat& moments = joined_.at(op.moments.value);
    emit(op.y, "BatchNormalization", {name(op.x), name(op.gamma), name(op.beta), name(moments.a), name(moments.b)},
         attribute("epsilon", static_cast<float>(op.epsilon)));
    finish(op.y, op.residual, op.relu);
  }
  void add(const op::Bias& op) {
    give_bias(op.x, op.bias);
    names_[op.y.value] = name(op.x);
    finish(op.y, op.residual, op.activation == Activation::relu);
  }
  void add(const op::Prelu& op) {
    if (op.bias) give_bias(op.x, op.bias);
    emit(op.y, "Constant", {}, attribute("value_ints", {1, 2}));
    emit(op.y, "Unsqueeze", {name(op.slopes), name(op.y)});  // To [C, 1, 1]
    emit(op.y, "PRelu", {name(op.x), name(op.y)});
    finish(op.y, op.residual, false);
  }
  [[noreturn]] static void add(const auto& op) {
    throw std::invalid_argument(fmt::format("the op {} has no ONNX form here", name_of(Op(op))));
  }

  const TracedTrunk& trunk_;
  std::map<int, std::string> names_;  // Of the trace's computed values.
  std::map<int, op::Concat> joined_;
  std::vector<OnnxNode> nodes_;
};

std::string_view last_field(std::string_view message, int number) {
  const std::vector<std::string_view> found = fields_in(message, number);
  return found.empty() ? "" : found.back();
}

}  // namespace

std::string to_onnx(const Model& model, const Safetensors& trunk) {
  const TracedTrunk traced(model);
  std::string graph =
      Translator(traced).fields() + field(GraphField::name, "trunk") +
      field(GraphField::input, batch_of("images", {3, model.image_size.height, model.image_size.width})) +
      field(GraphField::output, batch_of("features", {traced.features().size(1)}));
  for (const auto& [name, array] : trunk.tensors) graph += field(GraphField::initializer, initializer(name, array));
  if (graph.size() > 2'140'000'000) {
    throw InputError("--format onnx holds at most 2 GiB, and this trunk is larger. Use --format torchvision.");
  }
  std::string file = file_start();
  for (const auto& [key, value] : trunk.metadata) {
    file += field(ModelField::metadata, field(EntryField::key, key) + field(EntryField::value, value));
  }
  return std::move(file) + field(ModelField::graph, graph) + file_end();
}

bool is_our_onnx(std::string_view start) { return start.starts_with(file_start()); }

Safetensors parse_onnx(std::string_view bytes, std::string_view file) {
  if (fields_in(bytes, ModelField::opset_import).empty()) refuse_damaged(file, "it is cut short");
  Safetensors contents;
  for (const std::string_view entry : fields_in(bytes, ModelField::metadata)) {
    contents.metadata.emplace(last_field(entry, EntryField::key), last_field(entry, EntryField::value));
  }
  for (const std::string_view tensor : fields_in(last_field(bytes, ModelField::graph), GraphField::initializer)) {
    StoredArray layout{.type = {ElementType::Kind::floating, sizeof(float)}};
    for (std::string_view size : fields_in(tensor, TensorField::dims)) {
      layout.shape.push_back(static_cast<int64_t>(protobuf::take_varint(size)));
    }
    if (last_field(tensor, TensorField::data_type) != protobuf::varint(float_type) ||
        layout.shape.size() > StoredArray::max_axes) {
      refuse_damaged(file, "it has a tensor that tacit did not write");
    }
    contents.tensors.emplace(last_field(tensor, TensorField::name),
                             layout.unpack(last_field(tensor, TensorField::raw_data), file));
  }
  return contents;
}

}  // namespace tacit
