// A checkpoint of any method as a classifier: by its own layer, or by the vote of labelled images.
#pragma once

#include "train/evaluate/embedder.h"
#include "train/recipes/methods.h"

namespace tacit {

// All ranks call its functions together. Errors are InputError, on all ranks.
class Classifier {
 public:
  using Images = std::shared_ptr<const Dataset>;

  struct Labelled {
    Images given;                 // By the user. They take the place of the run's own.
    std::function<Images()> own;  // Called only if the run votes, and its checkpoint does not hold its voters.
  };

  // Reads --use-pred, --top-k, and the settings that an Embedder does.
  Classifier(const Session& session, Settings& settings, Checkpoint run, const Labelled& labelled);

  const std::vector<std::string>& classes() const { return voters_ ? voters_->classes : embedder_.weights().classes; }

  // For every readable image, in the data set's order.
  std::vector<Prediction> predict(const Images& images) const;
  // The images that vote are scored on each other.
  Accuracy accuracy_on(const Images& images) const;
  // Under the names that the run's training gives them.
  Scores scores_of(const Accuracy& accuracy) const {
    return accuracy.scores(readout_.learns_from_labels ? "" : "knn_");
  }

 private:
  Readout readout_;
  std::optional<int64_t> top_k_;
  std::optional<Voters> voters_;
  Images voting_images_;  // Null where the voters came from the checkpoint.
  Embedder embedder_;
};

}  // namespace tacit
