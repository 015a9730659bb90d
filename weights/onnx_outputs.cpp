#include "weights/onnx_outputs.h"

#include <algorithm>
#include <cmath>

#include "engine/ops.h"
#include "kernels/ops/contrastive.h"

namespace tacit::onnx {
namespace {

constexpr const char *embedding_name = "embedding", *probabilities_name = "probabilities";
constexpr double shortest = op::L2Normalize::floor;  // Of the lengths that a vector is divided by.

// [classes, size of the largest]: each class's voters, and then the place after the last voter.
std::vector<int64_t> voters_by_class(const std::vector<int>& labels, int64_t classes) {
  std::vector<int64_t> sizes(classes), filled(classes);
  for (const int label : labels) ++sizes[label];
  const int64_t largest = std::ranges::max(sizes);
  std::vector<int64_t> table(classes * largest, std::ssize(labels));
  for (int64_t i = 0; i < std::ssize(labels); ++i) table[labels[i] * largest + filled[labels[i]]++] = i;
  return table;
}

// Follows models/heads.cpp and evaluate/knn.cpp.
class OutputWriter : public Writer {
 public:
  OutputWriter(Nodes trunk, int64_t features, const ScoredOutputs& scored) : Writer{std::move(trunk)}, scored_(scored) {
    Value x = output_name;
    outputs.push_back({output_name, features});
    if (scored.mirror) {
      x = trunk_on_both_images();
      nodes.push_back({"Identity", {unmirrored(x, features)}, output_name});
    }
    int64_t width = features;
    for (const HeadLayer& layer : scored.head.layers) {
      if (layer.width > 0) width = layer.width;
      x = through(layer, x, width);
    }
    if (scored.embedding) give(embedding_name, scored.mirror ? mean_of_both(x, width) : x, width);
    if (scored.classes.empty()) return;
    if (scored.mirror) x = unmirrored(x, width);
    give(probabilities_name, scored.vote ? shares(*scored.vote, x) : op("Softmax", {x}), std::ssize(scored.classes));
  }

  std::vector<Network::Output> outputs;

 private:
  void give(const std::string& name, const Value& x, int64_t width) {
    nodes.push_back({"Identity", {x}, name});
    outputs.push_back({name, width});
  }

  // The trunk's batch becomes the images and then their mirror images. Returns its features, [2 batch, F].
  Value trunk_on_both_images() {
    const int64_t trunk = std::ssize(nodes);
    const Value mirrored =
        op("Slice", {input_name, integers({-1}), integers({-INT64_MAX}), integers({3}), integers({-1})});
    const Value both = joined(input_name, mirrored, 0);
    for (Node& node : std::span(nodes).first(trunk)) std::ranges::replace(node.inputs, Value(input_name), both);
    std::ranges::rotate(nodes, nodes.begin() + trunk);
    return nodes.back().output = "features_of_both";
  }
  Value unmirrored(const Value& both, int64_t width) {
    return reshaped(sliced(reshaped(both, {2, -1, width}), 0, 0, 1), {-1, width});
  }
  Value mean_of_both(const Value& both, int64_t width) {
    return op("ReduceMean", {reshaped(both, {2, -1, width})},
              attribute("axes", std::vector<int64_t>{0}) + integer_attribute("keepdims", 0));
  }

  Value through(const HeadLayer& layer, const Value& x, int64_t width) {
    const auto tensor = [&](const char* name) { return constant(scored_.tensors.at(layer.name + name)); };
    const auto filled = [&](float value) { return constant(Array::of({width}, std::vector(width, value))); };
    const bool norm = layer.kind == HeadLayer::Kind::batch_norm;
    const Value weight = norm && layer.bare ? filled(1) : tensor(".weight");
    const Value bias = layer.bare ? filled(0) : tensor(".bias");
    const Value y = norm ? op("BatchNormalization", {x, weight, bias, tensor(".running_mean"), tensor(".running_var")},
                              attribute("epsilon", static_cast<float>(BatchNormArgs().epsilon)))
                         : op("Gemm", {x, weight, bias}, integer_attribute("transB", 1));
    return layer.relu ? op("Relu", {y}) : layer.gelu ? gelu(y) : y;
  }

  // [batch, voters]: exp(cosine / temperature) over a row's sum, and 0 for all but the nearest.
  Value ballots(const Vote& vote, const Value& x) {
    const Value length = op("ReduceL2", {x}, attribute("axes", std::vector<int64_t>{1}));
    const Value unit = op("Div", {x, with_number("Max", length, shortest)});
    const Value cosines = op("Gemm", {unit, constant(vote.voters)}, integer_attribute("transB", 1));
    const auto weights = [&](const Value& of) { return op("Softmax", {with_number("Div", of, vote.temperature)}); };
    if (vote.k >= std::ssize(vote.labels)) return weights(cosines);

    const Value nearest = op("TopK", {cosines, integers({vote.k})});
    const Value places = nodes.back().second_output = nearest + "_places";
    return op("ScatterElements", {with_number("Mul", cosines, 0), places, weights(nearest)},
              integer_attribute("axis", 1));
  }

  // Each class gathers its voters' ballots. A product with one-hot labels would need voters x classes numbers.
  Value shares(const Vote& vote, const Value& x) {
    const int64_t classes = std::ssize(vote.class_weights);
    const Value then_zero = op("Pad", {ballots(vote, x), integers({0, 0, 0, 1})});
    const Value table = reshaped(integers(voters_by_class(vote.labels, classes)), {classes, -1});
    const Value by_class = op("Gather", {then_zero, table}, integer_attribute("axis", 1));  // [batch, classes, any]
    const Value sums = op("ReduceSum", {by_class, integers({2})}, integer_attribute("keepdims", 0));
    const Value votes = op("Mul", {sums, constant(Array::of({classes}, vote.class_weights).as(DType::f32))});
    return op("Div", {votes, op("ReduceSum", {votes, integers({1})})});
  }

  const ScoredOutputs& scored_;
};

}  // namespace

std::vector<std::string> ScoredOutputs::names() const {
  std::vector<std::string> all{output_name};
  if (embedding) all.emplace_back(embedding_name);
  if (!classes.empty()) all.emplace_back(probabilities_name);
  return all;
}

Network with_outputs(Nodes trunk, int64_t features, const ScoredOutputs& scored) {
  OutputWriter writer(std::move(trunk), features, scored);
  return {std::move(writer.nodes), std::move(writer.outputs)};
}

}  // namespace tacit::onnx
