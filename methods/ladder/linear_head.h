// The one layer in which every rung ends, fitted by ridge regression: it has no rate to tune, and a fold costs little.
#pragma once

#include "methods/ladder/propagation.h"

namespace tacit {

struct LinearHead {
  // Features [rows, F] as the network gives them -> [rows, classes]
  Matrix operator()(const Matrix& features) const;
  // Multiplies its outputs.
  void scale(float factor);

  Matrix weight;            // [classes, F]
  std::vector<float> bias;  // [classes]
};

// To the labelled rows alone, with each class given the same weight.
LinearHead fit_to_labels(const FeatureSpace& space, const KnownLabels& known);
// To the chances [rows, classes] of every row. `ridge_share` is of the ridge that suits pretrained features.
LinearHead fit_to_guesses(const FeatureSpace& space, const Matrix& guesses, float ridge_share = 1);
// What a head that is fitted to the labels makes of the space's own rows: chances, [rows, classes].
Matrix guess_by_linear_head(const FeatureSpace& space, const KnownLabels& known);

// Of each row.
Matrix softmax(Matrix logits);
// The mean of each row's largest chance.
double mean_confidence(const Matrix& logits);

// Temperature scaling (Guo et al. 2017): the factor for scores [labels, classes] that makes their labels likeliest.
// As in Platt's method each label is doubted a little, so that a few right answers do not make it certain.
float calibrating_factor(const Matrix& scores, const std::vector<int>& labels);
// The factor at which `mean_confidence` is `confidence`.
float factor_for_confidence(const Matrix& scores, double confidence);

}  // namespace tacit
