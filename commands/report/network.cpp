#include "commands/report/network.h"

#include <algorithm>

#include "weights/traced_trunk.h"

namespace tacit {
namespace {

// The trunk's work for one report: about half a minute of two cores, or a few seconds of a GPU.
constexpr double report_gflop_on_a_cpu = 5e3, report_gflop_on_a_gpu = 2e5;
constexpr int64_t fewest_allowed = 64;  // Fewer would show nothing.

NamedArrays weights_of(const Head& head, const NamedArrays& tensors) {
  NamedArrays weights;
  for (const auto& tensor : tensors) {
    const auto owns = [&](const HeadLayer& layer) { return tensor.first.starts_with("encoder." + layer.name + "."); };
    if (std::ranges::any_of(head.layers, owns)) weights.insert(tensor);
  }
  return weights;
}

}  // namespace

ReportedNetwork::ReportedNetwork(const Session& session, Checkpoint run, const Readout& readout, Settings settings)
    : session_(session),
      voting_(readout.voting),
      votes_(readout.learns_from_labels && run.model.output == ModelSpec::Output::head),
      head_(scored_head(run.model, settings)),
      head_weights_(weights_of(head_, run.tensors)),
      voters_(votes_ ? stored_voters(session, run, settings) : std::nullopt),
      embedder_(session, settings, std::move(run), {}, Head()) {
  if (voters_ || weights().model.output == ModelSpec::Output::logits) classes_ = weights().classes;
}

int64_t ReportedNetwork::allowance() const {
  const double gflop = session_.backend->asynchronous() ? report_gflop_on_a_gpu : report_gflop_on_a_cpu;
  auto images = static_cast<int64_t>(gflop / std::max(gflop_per_image(embedder_.model()), 1e-3));
  for (const Features& features : computed_) images -= features.rows();
  return std::max(images, fewest_allowed);
}

void ReportedNetwork::remember(const Dataset& images, const Features& features) {
  for (int64_t row = 0; row < features.rows(); ++row) known_[images.name(features.indices[row])] = features.row(row);
}

void ReportedNetwork::remember(const Seen& seen) { remember(*seen.images, seen.features); }

Features ReportedNetwork::features_of(const DatasetPtr& images) {
  std::vector<int64_t> unseen;
  for (int64_t i = 0; i < images->size(); ++i) {
    if (!known_.contains(images->name(i))) unseen.push_back(i);
  }
  if (!unseen.empty()) {
    const DatasetPtr rest = subset(images, std::move(unseen));
    remember(*rest, computed_.emplace_back(embedder_.features_of(rest)));
  }
  Features features{.width = embedder_.model().feature_width()};
  for (int64_t i = 0; i < images->size(); ++i) {
    const auto found = known_.find(images->name(i));
    if (found == known_.end()) continue;
    features.indices.push_back(i);
    features.values.insert(features.values.end(), found->second.begin(), found->second.end());
  }
  return features;
}

Features ReportedNetwork::through_head(const Features& trunk) const {
  if (head_.empty()) return trunk;
  State state(*session_.backend);
  const Parameters parameters(state, "encoder", DType::f32);
  Graph graph;
  const Tensor outputs =
      head_(Scope(graph, parameters, {.training = false}), graph.input(DType::f32, {trunk.rows(), trunk.width}));
  state.write(head_weights_);
  Program program(graph, {outputs}, *session_.backend, session_.program);
  return {outputs.shape()[1], program.run({std::span(trunk.values)})[0].values<float>(), trunk.indices};
}

void ReportedNetwork::take_voters(const DatasetPtr& labelled) {
  const Features trunk = features_of(labelled);
  if (trunk.rows() == 0) throw InputError("none of the labelled images can be read.");
  classes_ = voters_.emplace(session_, through_head(trunk), *labelled).classes;
}

Seen ReportedNetwork::look_at(const DatasetPtr& images) {
  Seen seen{images, features_of(images)};
  if (classes_.empty() || seen.features.rows() == 0) return seen;
  const Features outputs = through_head(seen.features);
  if (voters_) seen.predictions = vote(session_, outputs, *voters_, voting_);
  for (int64_t row = 0; !voters_ && row < outputs.rows(); ++row) {
    seen.predictions.push_back(likeliest_by_logits(outputs.indices[row], outputs.row(row)));
  }
  return seen;
}

}  // namespace tacit
