// From a network to a rung's candidate: its head, and how it does on the labels.
#pragma once

#include "commands/train/ladder.h"

namespace tacit {

// The best rung's chances for the sample, [rows, classes], without the labels of one fold. On rank 0.
Matrix best_guesses(const Ladder& ladder, int without);
// No network is taught the guess for such a row, so it can show how far the two agree.
inline bool is_never_taught(int64_t row) { return row % 5 == 0; }

// For a run that learns from no labels: any that the images have vote on each other.
Candidate judged_by_votes(Ladder& ladder, const std::shared_ptr<Network>& network);

struct HeadFitting {
  int scored_folds = 0;  // The first so many, whose labels the network must not have seen.
  float ridge_share = 1;
};

// Of the run that `train` leaves in the rung's folder, unless an earlier launch has. It fills in the rung's time and
// agreement.
Candidate trained_candidate(Ladder& ladder, Rung& rung, HeadFitting fitting, const std::function<void()>& train);

}  // namespace tacit
