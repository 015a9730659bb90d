// A rung's classifier, and how it did on labels that it had not seen.
#pragma once

#include "methods/ladder/contest.h"
#include "methods/ladder/linear_head.h"

namespace tacit {

// The labels of a pool's first rows, dealt into up to five folds, class by class. A class's only label is in none.
struct Folds {
  static constexpr int none = -1;

  Folds(std::vector<int> labels, int64_t classes);

  // For a pool of `rows`, without the labels of one fold.
  KnownLabels known(int64_t rows, int without = none) const;

  std::vector<int> labels, fold_of;
  int count = 0;
};

struct Fit {
  // Calls `fitter` without each of the first `scored` folds, and with all labels. The held-out labels calibrate it.
  // Where there are none, its mean confidence on `features` becomes `confidence`.
  Fit(const Folds& folds, int scored, const Matrix& features, const std::function<LinearHead(int without)>& fitter,
      double confidence);
  explicit Fit(const NamedArrays& arrays);
  NamedArrays arrays() const;

  // One that has not seen the labels of that fold.
  const LinearHead& without(int fold) const { return heads.at(fold + 1); }
  const LinearHead& head() const { return without(Folds::none); }

  std::vector<LinearHead> heads;
  Outcomes outcomes;
  double confidence;  // The mean over the pool.
};

}  // namespace tacit
