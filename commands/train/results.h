// What a ladder's best rung comes to: its scores, the embeddings, and what the report needs.
#pragma once

#include "commands/report/findings.h"
#include "commands/train/ladder.h"

namespace tacit {

// A candidate's features and scores of the validation images: of all that the time allows, and of at least 500.
// All ranks make the same calls.
class Validation {
 public:
  Validation(Ladder& ladder, const Candidate& candidate, double seconds);

  int64_t count() const { return store_ ? store_->tried() : 0; }
  // On the first `count` of them.
  Scores scores(int64_t count) const;

  // Writes the features of the training and then the validation images, as far as the time allows.
  void write_embeddings(const std::filesystem::path& npy) const;
  // On rank 0.
  ReportRequest report_request() const;

 private:
  std::vector<Prediction> predictions_of(const Features& features) const;
  Scores scores_by_votes(int64_t count) const;

  Ladder& ladder_;
  const Candidate& candidate_;
  std::optional<Pool> pool_;
  std::optional<PoolFeatures> store_;
};

}  // namespace tacit
