#include "weights/onnx_vit.h"

#include <fmt/core.h>

#include <cmath>

#include "engine/ops.h"
#include "engine/program.h"
#include "engine/reference/reference_backend.h"

namespace tacit::onnx {
namespace {

// [1, 1 + stored patches, dim] -> [patches, dim]
Array positions_of_patches(const Vit& vit, const Array& positions, Grid grid) {
  SingleProcess alone;
  const std::unique_ptr<Backend> backend = make_reference_backend(alone);
  Graph graph;
  const Tensor stored = slice(graph.input(DType::f32, {1 + vit.grid.count(), vit.dim}), 0, 1, vit.grid.count());
  Program program(graph, {resize_positions(stored, vit.grid, grid, vit.resizing)}, *backend);
  return program.run({positions})[0].as(DType::f32);
}

// Follows models/vit.cpp, with a free batch axis. Layer norm and GELU are spelt out as PyTorch exports them for this
// opset, which runtimes recognise and fuse.
class VitWriter : public Writer {
 public:
  VitWriter(const Vit& vit, const Array& patch_positions) : vit_(vit) {
    Value x = embedded(patch_positions);
    for (int i = 0; i < vit.depth; ++i) x = block(fmt::format("blocks.{}.", i), x, i == vit.depth - 1);
    nodes.push_back({"Flatten", {norm("norm", x)}, output_name, ""});
  }

 private:
  Value linear(const std::string& layer, const Value& x) {
    return op("Add", {op("MatMul", {x, transposed(layer + ".weight", {1, 0})}), layer + ".bias"});
  }

  Value norm(const std::string& layer, const Value& x) {
    const auto mean = [&](const Value& of) {
      return op("ReduceMean", {of}, attribute("axes", std::vector<int64_t>{-1}));
    };
    const Value centred = op("Sub", {x, mean(x)});
    const Value deviation = op("Sqrt", {with_number("Add", mean(with_number("Pow", centred, 2)), vit_.epsilon)});
    return op("Add", {op("Mul", {op("Div", {centred, deviation}), layer + ".weight"}), layer + ".bias"});
  }

  // [batch, 1 + registers + patches, dim]
  Value embedded(const Array& patch_positions) {
    const std::vector<int64_t> patch{vit_.patch, vit_.patch};
    const Value map = op("Conv", {input_name, "patch_embed.proj.weight", "patch_embed.proj.bias"},
                         attribute("kernel_shape", patch) + attribute("strides", patch));
    const Value patches = op("Add", {transposed(reshaped(map, {0, 0, -1}), {0, 2, 1}), constant(patch_positions)});
    Value prefix = op("Add", {"cls_token", sliced("pos_embed", 1, 0, 1)});
    if (vit_.registers > 0) prefix = joined(prefix, "reg_token", 1);
    const Value copies = joined(sliced(op("Shape", {input_name}), 0, 0, 1), integers({1, 1}), 0);
    return joined(op("Expand", {prefix, copies}), patches, 1);
  }

  Value attention(const std::string& layer, const Value& x, bool class_only) {
    const int64_t width = vit_.dim / vit_.heads;
    const Value qkv = linear(layer + "qkv", x);
    const auto part = [&](int64_t index) {  // [batch, tokens, heads, width]
      return reshaped(sliced(qkv, 2, index * vit_.dim, vit_.dim), {0, 0, vit_.heads, width});
    };
    const Value queries = transposed(class_only ? sliced(part(0), 1, 0, 1) : part(0), {0, 2, 1, 3});
    const Value scores =
        with_number("Div", op("MatMul", {queries, transposed(part(1), {0, 2, 3, 1})}), std::sqrt(width));
    const Value gathered = op("MatMul", {op("Softmax", {scores}), transposed(part(2), {0, 2, 1, 3})});
    return linear(layer + "proj", reshaped(transposed(gathered, {0, 2, 1, 3}), {0, 0, vit_.dim}));
  }

  Value activated(const Value& z) {
    if (vit_.swiglu) {
      const Value gate = sliced(z, 2, 0, vit_.mlp_dim);
      return op("Mul", {op("Mul", {gate, op("Sigmoid", {gate})}), sliced(z, 2, vit_.mlp_dim, vit_.mlp_dim)});
    }
    return gelu(z);
  }

  Value block(const std::string& name, Value x, bool class_only) {
    const auto add_branch = [&](const char* scale, const Value& branch) {
      x = op("Add", {x, vit_.layer_scale == 0 ? branch : op("Mul", {branch, name + scale})});
    };
    const Value gathered = attention(name + "attn.", norm(name + "norm1", x), class_only);
    if (class_only) x = sliced(x, 1, 0, 1);
    add_branch("ls1.gamma", gathered);
    add_branch("ls2.gamma", linear(name + "mlp.fc2", activated(linear(name + "mlp.fc1", norm(name + "norm2", x)))));
    return x;
  }

  const Vit& vit_;
};

}  // namespace

Nodes vit_nodes(const Vit& vit, ImageSize image, const Array& positions) {
  const Grid grid{image.height / vit.patch, image.width / vit.patch};
  return VitWriter(vit, positions_of_patches(vit, positions, grid)).nodes;
}

}  // namespace tacit::onnx
