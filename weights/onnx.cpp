#include "weights/onnx.h"

#include "engine/error.h"
#include "io/json.h"
#include "io/protobuf.h"
#include "io/stored_array.h"
#include "weights/onnx_convnet.h"
#include "weights/onnx_vit.h"

namespace tacit {
namespace {

using onnx::float_type;
using onnx::GraphField;
using onnx::TensorField;
using protobuf::field;
using protobuf::fields_in;

// Field numbers and constants, from onnx.proto.
struct ModelField {
  static constexpr int ir_version = 1, producer_name = 2, graph = 7, opset_import = 8, metadata = 14;
};
struct EntryField {
  static constexpr int key = 1, value = 2;
};
constexpr int64_t ir_version = 7, opset_version = 13;  // Of 2020, so that old runtimes read the file too.

std::string file_start() {
  return field(ModelField::ir_version, ir_version) + field(ModelField::producer_name, "tacit");
}

// The last field of every file, so that one without it is cut short.
std::string file_end() {
  constexpr int version = 2;
  return field(ModelField::opset_import, field(version, opset_version));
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

std::string_view last_field(std::string_view message, int number) {
  const std::vector<std::string_view> found = fields_in(message, number);
  return found.empty() ? "" : found.back();
}

}  // namespace

std::string to_onnx(const Model& model, const Safetensors& trunk, const onnx::ScoredOutputs& scored) {
  const std::optional<Vit> vit = Vit::named(model.arch, model.trunk_options());
  onnx::Nodes nodes = vit ? onnx::vit_nodes(*vit, model.image_size, trunk.tensors.at("pos_embed"))
                          : onnx::convnet_nodes(TracedTrunk(model));
  const onnx::Network network = onnx::with_outputs(std::move(nodes), model.feature_width(), scored);
  std::string graph =
      onnx::node_fields(network.nodes) + field(GraphField::name, "trunk") +
      field(GraphField::input,
            batch_of(onnx::input_name, {model.channels(), model.image_size.height, model.image_size.width}));
  for (const auto& [name, width] : network.outputs) graph += field(GraphField::output, batch_of(name, {width}));
  for (const auto& [name, array] : trunk.tensors) {
    graph += field(GraphField::initializer, onnx::tensor_message(name, array));
  }
  if (graph.size() > most_onnx_bytes) {
    throw InputError("--format onnx holds at most 2 GiB, and this network is larger. Export it as safetensors.");
  }
  std::map<std::string, std::string> metadata = trunk.metadata;
  if (!scored.classes.empty()) metadata["classes"] = json_text(scored.classes);
  std::string file = file_start();
  for (const auto& [key, value] : metadata) {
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
