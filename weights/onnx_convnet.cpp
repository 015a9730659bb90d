#include "weights/onnx_convnet.h"

#include <fmt/core.h>

#include <algorithm>

namespace tacit::onnx {
namespace {

// The window's input may begin with rows or columns of zeros, which become padding.
std::string attributes_of(const op::Window& w, int64_t zero_rows = 0, int64_t zero_columns = 0) {
  const auto after = [&](int64_t in, int64_t out) {
    return std::max(w.pad, (out - 1) * w.stride + w.size - w.pad - in);
  };
  return attribute("kernel_shape", {w.size, w.size}) + attribute("strides", {w.stride, w.stride}) +
         attribute("pads", {w.pad + zero_rows, w.pad + zero_columns, after(w.height, w.out_height),
                            after(w.width, w.out_width)});
}

// Gives each op of a trace its ONNX nodes, which work on NCHW where ours work on NHWC.
class Translator {
 public:
  explicit Translator(const TracedTrunk& trunk) : trunk_(trunk), names_{{trunk.trace().inputs[0], input_name}} {
    for (const auto& node : trunk.trace().nodes) std::visit([&](const auto& op) { add(op); }, node.op);
    nodes_.push_back({"Flatten", {nodes_.back().output}, output_name, ""});
  }

  const Nodes& nodes() const { return nodes_; }

 private:
  std::string name(const Operand& operand) const {
    return names_.contains(operand.value) ? names_.at(operand.value) : trunk_.name_of(operand.value);
  }
  void emit(const Operand& y, const std::string& type, std::vector<std::string> inputs, std::string attributes = "") {
    names_[y.value] = append(nodes_, type, std::move(inputs), std::move(attributes));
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
    throw std::invalid_argument(fmt::format("the op {} has no ONNX form here", tacit::name_of(Op(op))));
  }

  const TracedTrunk& trunk_;
  std::map<int, std::string> names_;  // Of the trace's computed values.
  std::map<int, op::Concat> joined_;
  Nodes nodes_;
};

}  // namespace

Nodes convnet_nodes(const TracedTrunk& trunk) { return Translator(trunk).nodes(); }

}  // namespace tacit::onnx
