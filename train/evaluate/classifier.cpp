#include "train/evaluate/classifier.h"

#include "dist/together.h"
#include "train/recipes/supervised.h"

namespace tacit {
namespace {

constexpr int64_t queries_at_a_time = 8192;

Readout shared_readout(Communicator& world, const Checkpoint& run, bool use_pred) {
  Readout readout;
  together(world, [&] { readout = readout_of(run, use_pred); });
  return readout;
}

// A PAWS run's last checkpoint holds its labelled images' embeddings, as the run itself saw them.
std::optional<Voters> stored_voters(const Session& session, const Checkpoint& run, Settings& settings) {
  const auto embeddings = run.tensors.find("supports.embeddings"), labels = run.tensors.find("supports.labels");
  if (embeddings == run.tensors.end() || labels == run.tensors.end()) return std::nullopt;
  SettingTexts overridden;
  override_input(overridden, settings);
  if (settings.flag("use-pred") || !overridden.empty()) return std::nullopt;

  const std::vector<float> values = embeddings->second.values<float>();
  const Ranks ranks = session.world.ranks();
  Features mine{.width = embeddings->second.shape.at(1)};
  for (int64_t row = ranks.rank; row < embeddings->second.shape[0]; row += ranks.count) {
    mine.indices.push_back(row);
    mine.values.insert(mine.values.end(), values.begin() + row * mine.width, values.begin() + (row + 1) * mine.width);
  }
  return Voters(session, std::move(mine), labels->second.values<int32_t>(), run.classes);
}

}  // namespace

Classifier::Classifier(const Session& session, Settings& settings, Checkpoint run, const Labelled& labelled)
    : readout_(shared_readout(session.world, run, settings.flag("use-pred"))),
      voters_(labelled.given ? std::nullopt : stored_voters(session, run, settings)),
      embedder_(session, settings, std::move(run), readout_.head) {
  if (labelled.given && !readout_.voting) {
    throw Shared<InputError>("--labeled gives images to vote, and this run has a classifier instead. Leave it out.");
  }
  if (readout_.head && settings.given("features")) {
    throw Shared<InputError>("--features is for MoCo runs and imported weights; this run has its own. Leave it out.");
  }
  if (settings.given("top-k")) {
    if (!readout_.voting)
      throw Shared<InputError>("--top-k is for a vote, and this run has a classifier instead. Leave it out.");
    top_k_ = readout_.voting->k = settings.integer("top-k", 0);
  }
  if (!readout_.voting || voters_) return;
  voting_images_ = labelled.given ? labelled.given : labelled.own();
  voters_.emplace(session, embedder_.features_of(voting_images_), *voting_images_);
}

std::vector<Prediction> Classifier::predict(const Images& images) const {
  const Session& session = embedder_.session();
  if (!voters_) return predictions_of(session.world, embedder_.extractor(images));

  std::vector<Prediction> predictions;
  Features waiting{.width = voters_->features.width};
  const auto settle = [&] {
    std::ranges::copy(vote(session, waiting, *voters_, *readout_.voting), std::back_inserter(predictions));
    waiting = {.width = waiting.width};
  };
  embedder_.extractor(images).run([&](const Features& mine) {
    waiting.append(gather_features(session.world, mine));
    if (waiting.rows() >= queries_at_a_time) settle();
  });
  settle();
  return predictions;
}

Accuracy Classifier::accuracy_on(const Images& images) const {
  if (voters_ && images == voting_images_) {
    Voting voting = voting_among(*images);
    voting.k = top_k_.value_or(voting.k);
    return leave_one_out_accuracy(embedder_.session(), *voters_, *images, voting);
  }
  const Images asked = labelled_sample(images);
  return accuracy_of(predict(asked), classes(), *asked);
}

}  // namespace tacit
