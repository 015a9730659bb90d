#include "weights/onnx_convnet.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tacit::onnx {
namespace {

// Rows and columns of zeros that a window's input has round the image. They become padding.
struct ZeroFrame {
  int64_t top = 0, left = 0, bottom = 0, right = 0;
};

std::string attributes_of(const op::Window& w, const ZeroFrame& zeros = {}) {
  const auto after = [&](int64_t in, int64_t out) {
    return std::max(w.pad, (out - 1) * w.stride + w.size - w.pad - in);
  };
  return attribute("kernel_shape", {w.size, w.size}) + attribute("strides", {w.stride, w.stride}) +
         attribute("pads", {w.pad + zeros.top, w.pad + zeros.left, after(w.height, w.out_height) + zeros.bottom,
                            after(w.width, w.out_width) + zeros.right});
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
    ZeroFrame frame;
    Operand image = op.x;
    while (joined_.contains(image.value)) {
      const op::Concat& both = joined_.at(image.value);
      const bool before = zeros_.contains(both.a.value);
      const int64_t pixels = (before ? both.a_width : both.b_width) / w.channels;
      if (both.rows == 1) {
        (before ? frame.top : frame.bottom) += pixels / (w.width - frame.left - frame.right);
      } else {
        (before ? frame.left : frame.right) += pixels;
      }
      image = before ? both.b : both.a;
    }
    emit(op.y, "Conv", {name(image), name(op.w)}, attributes_of(w, frame));
  }
  // A linear layer on the whole map has its weight shaped as filters of that size.
  void add(const op::Matmul& op) { emit(op.y, "Conv", {name(op.a), name(op.b)}); }
  void add(const op::MaxPool& op) { emit(op.y, "MaxPool", {name(op.x)}, attributes_of(op.window)); }
  void add(const op::MeanPool& op) { emit(op.y, "GlobalAveragePool", {name(op.x)}); }
  // These two only prepare a convolution's padding or a batch norm's moments, whose node stands for them.
  void add(const op::Fill& op) { zeros_.insert(op.y.value); }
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
  std::set<int> zeros_;
  Nodes nodes_;
};

}  // namespace

Nodes convnet_nodes(const TracedTrunk& trunk) { return Translator(trunk).nodes(); }

}  // namespace tacit::onnx
