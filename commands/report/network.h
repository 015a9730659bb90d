// A run's network as a report uses it: the trunk sees no image twice, and classes come from the trunk's features.
#pragma once

#include <deque>
#include <unordered_map>

#include "evaluate/classifier.h"

namespace tacit {

// What the run's network has made of some images.
struct Seen {
  DatasetPtr images;
  Features features;                    // The trunk's, of any of `images`, from all ranks.
  std::vector<Prediction> predictions;  // Of any of `images`. Empty for a run without classes.
};

// The session has one rank. Errors are InputError.
class ReportedNetwork {
 public:
  // Reads the settings that a Classifier does.
  ReportedNetwork(const Session& session, Checkpoint run, const Readout& readout, Settings settings);

  // All but the tensors.
  const Checkpoint& weights() const { return embedder_.weights(); }
  // How many images the trunk may still be shown. It follows from the graph, and not from a timing.
  int64_t allowance() const;

  // Its features must outlive the network.
  void remember(const Seen& seen);
  // Of those that can be read.
  Features features_of(const DatasetPtr& images);
  // Those, and the predictions if the network has classes.
  Seen look_at(const DatasetPtr& images);

  // Empty if the run does not classify, and while it needs voters.
  const std::vector<std::string>& classes() const { return classes_; }
  // Whether it classifies by a vote of labelled images, and its checkpoint does not hold them.
  bool needs_voters() const { return votes_ && !voters_; }
  void take_voters(const DatasetPtr& labelled);

 private:
  void remember(const Dataset& images, const Features& features);
  Features through_head(const Features& trunk) const;

  const Session& session_;
  Voting voting_;
  bool votes_;
  Head head_;  // From the trunk's features to the logits, or to what the vote compares.
  NamedArrays head_weights_;
  std::optional<Voters> voters_;
  Embedder embedder_;
  std::vector<std::string> classes_;
  std::deque<Features> computed_;
  std::unordered_map<std::string, std::span<const float>> known_;  // Each image's features, by its name.
};

}  // namespace tacit
