// A checkpoint of any method as a classifier: by its own layer, or by the vote of labelled images.
#pragma once

#include "evaluate/embedder.h"
#include "evaluate/knn.h"

namespace tacit {

// How a method's run names the class of an image, where its model has no classifier: labelled images vote.
struct Readout {
  Voting voting;
  bool learns_from_labels = false;  // Otherwise the labels of --data only score it, as "knn_top1".
  bool by_embedding = false;        // It is scored on identities that it has never seen, and not on its own classes.
};

// --labeled, --top-k and --use-pred, for runs that classify by a vote.
SettingSpecs voter_settings();

// The layers between the trunk and what classifies an image, as --use-pred and --features choose. Throws InputError.
Head scored_head(const ModelSpec& model, Settings& settings);

// A run's last checkpoint may hold its labelled images' embeddings, as the run itself saw them.
// Nothing if it does not, or if the settings change the input or the head. All ranks call it together.
std::optional<Voters> stored_voters(const Session& session, const Checkpoint& run, Settings& settings);

// For the centre view of each image, on all ranks. `logits` ends in a classifier.
std::vector<Prediction> predictions_of(Communicator& world, FeatureExtractor logits);

// All ranks call its functions together. Errors are InputError, on all ranks.
class Classifier {
 public:
  struct Labelled {
    DatasetPtr given;                 // By the user. They take the place of the run's own.
    std::function<DatasetPtr()> own;  // Called only if the run votes, and its checkpoint does not hold its voters.
  };

  // Reads --use-pred, --top-k, and the settings that an Embedder does. `asked` are the images that it will be given.
  Classifier(const Session& session, Settings& settings, Checkpoint run, const Readout& readout,
             const Labelled& labelled, const std::vector<DatasetPtr>& asked);

  const std::vector<std::string>& classes() const { return voters_ ? voters_->classes : embedder_.weights().classes; }
  // Nothing where the model has a classifier.
  const std::optional<Voters>& voters() const { return voters_; }
  const Voting& voting() const { return readout_.voting; }

  // For every readable image, in the data set's order. All ranks give a `take`, or none does.
  std::vector<Prediction> predict(const DatasetPtr& images, const TakeChances& take = {}) const;
  // The images that vote are scored on each other.
  Accuracy accuracy_on(const DatasetPtr& images) const;
  // Under the names that the run's training gives them.
  Scores scores_of(const Accuracy& accuracy) const {
    return accuracy.scores(readout_.learns_from_labels ? "" : "knn_");
  }

 private:
  Readout readout_;
  std::optional<int64_t> top_k_;
  std::optional<Voters> voters_;
  DatasetPtr voting_images_;  // Null where the voters came from the checkpoint.
  Embedder embedder_;
};

}  // namespace tacit
