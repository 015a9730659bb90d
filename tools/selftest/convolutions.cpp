#include "tools/selftest/convolutions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/random.h"
#include "engine/reference/reference_backend.h"

namespace tacit::selftest {
namespace {

// For each image of the batch: 0 or 1 for one of the two, and 2 or 3 for the same with its gradient negated.
std::vector<int32_t> draw_kinds(int64_t batch, bool cancelling) {
  std::vector<int32_t> kinds{0, 1};
  for (int32_t pair = 0; std::ssize(kinds) < batch; ++pair) {
    kinds.insert(kinds.end(), {cancelling ? pair % 2 : 0, cancelling ? pair % 2 + 2 : 1});
  }
  Random random(0, "kinds");
  for (size_t i = kinds.size(); i > 1; --i) std::swap(kinds[i - 1], kinds[random.below(i)]);
  return kinds;
}

Tensor with_negatives(const Tensor& pair) { return concat(pair, cast(-1 * cast(pair, DType::f32), pair.dtype()), 0); }

// The square of the largest relative error of a row.
Tensor worst_row(const Tensor& actual, const Tensor& expected) {
  const Shape rows{actual.size(0), actual.count() / actual.size(0)};
  const Tensor right = expected.reshaped(rows), difference = cast(actual, DType::f32).reshaped(rows) - right;
  return max(sum(difference * difference, 1) / sum(right * right, 1), 0);
}

}  // namespace

std::string ConvLayer::name() const {
  return fmt::format("{}x{}x{}x{} to {}, {}x{}/{}", window.batch, window.height, window.width, window.channels, filters,
                     window.size, window.size, window.stride);
}

std::vector<ConvLayer> distinct_convolutions(const Trace& trace) {
  std::vector<ConvLayer> layers;
  for (const Node& node : trace.nodes) {
    const auto* conv = std::get_if<op::Conv>(&node.op);
    if (conv != nullptr && std::ranges::count(layers, ConvLayer{conv->window, conv->filters}) == 0) {
      layers.push_back({conv->window, conv->filters});
    }
  }
  return layers;
}

std::vector<Tensor> three_passes(const ConvLayer& layer, const Tensor& x, const Tensor& w, const Tensor& dy) {
  Graph& graph = x.graph();
  op::Window window = layer.window;
  window.batch = x.size(0);
  const Tensor y = dy.like(), dx = x.like(), dw = graph.make(DType::f32, w.shape());
  graph.emit(op::Conv{window, layer.filters, x, w, y});
  graph.emit(op::ConvWeightGrad{window, layer.filters, dy, x, dw});
  graph.emit(op::ConvDataGrad{window, layer.filters, dy, w, dx});
  return {y, dx, dw};
}

ConvCheck::ConvCheck(const ConvLayer& layer, DType precision) : layer_(layer), precision_(precision) {
  const op::Window& v = layer.window;
  Graph graph;
  Inputs in(graph, precision);
  const Tensor x = in.fixed({2, v.height, v.width, v.channels}, {}, precision);
  const Tensor w = in.fixed({layer.filters, v.size, v.size, v.channels}, {.deviation = 0.1}, precision);
  const Tensor dy = in.fixed({2, v.out_height, v.out_width, layer.filters}, {}, precision);
  SingleProcess alone;
  const auto reference = make_reference_backend(alone);
  expected_ = Program(graph, three_passes(layer, x, w, dy), *reference).run({in.arrays.begin(), in.arrays.end()});
  operands_ = std::move(in.arrays);
}

std::vector<ConvCheck::Outcome> ConvCheck::run(Backend& backend, const ProgramOptions& options, bool cancelling) const {
  const std::vector<int32_t> kinds = draw_kinds(layer_.window.batch, cancelling);
  std::vector<int32_t> images = kinds;
  for (int32_t& image : images) image %= 2;

  Graph graph;
  Inputs in(graph, precision_);
  const Tensor x = gather_rows(in.given(operands_[0], precision_), images), w = in.given(operands_[1], precision_);
  const Tensor dy = gather_rows(with_negatives(in.given(operands_[2], precision_)), kinds);
  const std::vector<Tensor> actual = three_passes(layer_, x, w, dy);
  const auto expected = [&](size_t pass) { return in.given(expected_[pass], DType::f32); };
  const std::vector errors{
      worst_row(actual[0], gather_rows(expected(0), images)),
      worst_row(actual[1], gather_rows(with_negatives(expected(1)), kinds)),
      worst_row(actual[2], expected(2) * (cancelling ? 1 : static_cast<double>(kinds.size()) / 2))};
  Program program(graph, errors, backend, options);

  std::vector<Outcome> outcomes{{"forward"}, {"data-gradient"}, {"weight-gradient"}};
  for (size_t node = 0; node < program.kernels().size(); ++node) {
    const Op& op = program.trace().nodes[node].op;
    const std::string& algorithm = program.kernels()[node].algorithm;
    if (std::holds_alternative<op::Conv>(op)) outcomes[0].algorithm = algorithm;
    if (std::holds_alternative<op::ConvDataGrad>(op)) outcomes[1].algorithm = algorithm;
    if (std::holds_alternative<op::ConvWeightGrad>(op)) outcomes[2].algorithm = algorithm;
  }
  const std::vector<Array>& squares = program.run({in.arrays.begin(), in.arrays.end()});
  for (size_t pass = 0; pass < outcomes.size(); ++pass)
    outcomes[pass].error = std::sqrt(squares[pass].values<double>()[0]);
  return outcomes;
}

}  // namespace tacit::selftest
