#include "evaluate/classifier.h"

#include "dist/together.h"

namespace tacit {
namespace {

constexpr int64_t queries_at_a_time = 8192;

bool has_classifier(const ModelSpec& model) { return model.output == ModelSpec::Output::logits; }

// None for a model with a classifier, or for a dense run's, which the embedder refuses.
DatasetPtr images_that_vote(const ModelSpec& model, const Classifier::Labelled& labelled) {
  if (has_classifier(model) || !model.has_trunk()) return nullptr;
  return labelled.given ? labelled.given : labelled.own();
}

// The voters come first, so that a lone image is scaled as they are.
Embedder scored_network(const Session& session, Settings& settings, Checkpoint run, const DatasetPtr& voters,
                        std::vector<DatasetPtr> images) {
  images.insert(images.begin(), voters);
  Head head;
  together(session.world, [&] { head = scored_head(run.model, settings); });
  return {session, settings, std::move(run), images, head};
}

}  // namespace

std::optional<Voters> stored_voters(const Session& session, const Checkpoint& run, Settings& settings) {
  const auto embeddings = run.tensors.find("supports.embeddings"), labels = run.tensors.find("supports.labels");
  if (embeddings == run.tensors.end() || labels == run.tensors.end()) return std::nullopt;
  if (settings.given("bands")) return std::nullopt;  // They may need the images to be understood.
  ModelSpec model = run.model;
  bool overridden = false;
  together(session.world, [&] { overridden = override_input(model, settings); });
  if (settings.flag("use-pred") || overridden) return std::nullopt;

  const std::vector<float> values = embeddings->second.values<float>();
  const Ranks ranks = session.world.ranks();
  Features mine{.width = embeddings->second.shape.at(1)};
  for (int64_t row = ranks.rank; row < embeddings->second.shape[0]; row += ranks.count) {
    mine.indices.push_back(row);
    mine.values.insert(mine.values.end(), values.begin() + row * mine.width, values.begin() + (row + 1) * mine.width);
  }
  return Voters(session, std::move(mine), labels->second.values<int32_t>(), run.classes);
}

SettingSpecs voter_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {{"labeled", path, launch,
           "The labelled images that vote, for a run without a classifier; default: the run's own"},
          {"top-k", integer, launch, "How many of the nearest labelled images vote; default: 200, or for PAWS all", 1},
          {"use-pred", flag, launch, "Compare the outputs of a PAWS run's prediction head"}};
}

Head scored_head(const ModelSpec& model, Settings& settings) {
  const bool use_pred = settings.flag("use-pred");
  if (use_pred && (model.output != ModelSpec::Output::head || model.predictor.empty())) {
    throw InputError("--use-pred needs the prediction head of a PAWS run, and --load has none. Leave it out.");
  }
  if (model.output == ModelSpec::Output::trunk) return chosen_head(model, settings);
  if (settings.given("features")) {
    throw InputError(
        "--features is for runs that are scored by their trunk, as MoCo's are, and imported weights; this run has its "
        "own. Leave it out.");
  }
  return has_classifier(model) ? model.classifier : model.head.then(use_pred ? model.predictor : Head());
}

std::vector<Prediction> predictions_of(Communicator& world, FeatureExtractor logits) {
  std::vector<Prediction> mine;
  logits.run([&](const Features& batch) {
    for (int64_t i = 0; i < batch.rows(); ++i) mine.push_back(likeliest_by_logits(batch.indices[i], batch.row(i)));
  });
  return gather_predictions(world, mine);
}

Classifier::Classifier(const Session& session, Settings& settings, Checkpoint run, const Readout& readout,
                       const Labelled& labelled, const std::vector<DatasetPtr>& asked)
    : readout_(readout),
      voters_(labelled.given ? std::nullopt : stored_voters(session, run, settings)),
      voting_images_(voters_ ? nullptr : images_that_vote(run.model, labelled)),
      embedder_(scored_network(session, settings, std::move(run), voting_images_, asked)) {
  if (has_classifier(embedder_.weights().model)) {
    if (labelled.given) {
      throw Shared<InputError>("--labeled gives images to vote, and this run has a classifier instead. Leave it out.");
    }
    if (settings.given("top-k")) {
      throw Shared<InputError>("--top-k is for a vote, and this run has a classifier instead. Leave it out.");
    }
    return;
  }
  if (settings.given("top-k")) top_k_ = readout_.voting.k = settings.integer("top-k", 0);
  if (!voters_) voters_.emplace(session, embedder_.features_of(voting_images_), *voting_images_);
}

std::vector<Prediction> Classifier::predict(const DatasetPtr& images, const TakeChances& take) const {
  const Session& session = embedder_.session();
  std::vector<Prediction> predictions;
  embedder_.for_pieces(images, [&](const Features& all) {
    for (int64_t row = 0; row < all.rows() && !voters_; ++row) {
      const std::vector<double> chances = chances_by_logits(all.row(row));
      if (take) take(chances);
      predictions.push_back(likeliest(all.indices[row], chances));
    }
    for (int64_t row = 0; row < all.rows() && voters_; row += queries_at_a_time) {
      const Features queries = all.at(indices_between(row, std::min(row + queries_at_a_time, all.rows())));
      std::ranges::copy(vote(session, queries, *voters_, readout_.voting, take), std::back_inserter(predictions));
    }
  });
  return predictions;
}

Accuracy Classifier::accuracy_on(const DatasetPtr& images) const {
  if (voters_ && images == voting_images_) {
    Voting voting = voting_among(*images);
    voting.k = top_k_.value_or(voting.k);
    return leave_one_out_accuracy(embedder_.session(), *voters_, *images, voting);
  }
  const DatasetPtr asked = labelled_sample(images);
  return accuracy_of(predict(asked), classes(), *asked);
}

}  // namespace tacit
