// Fits a linear classifier to features that are held in memory, at many learning rates at once.
#pragma once

#include "evaluate/accuracy.h"
#include "evaluate/features.h"

namespace tacit {

struct LinearFitOptions {
  std::vector<double> rates{1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10};  // For standardised features.
  int64_t batch, steps;
  uint64_t seed;
};

struct RateScore {
  double rate, top1;
};

struct LinearFit {
  Array weight, bias;  // [classes, width] and [classes], for the features as they were given.
  double rate = 0;
  int64_t held_out = 0;
  std::vector<RateScore>
      rates_tried;  // On the held-out rows. Empty where there was nothing to choose, or to choose with.
  double loss = 0, top1 = 0, top5 = 0;  // On all rows; accuracies in percent.
};

// Standardises the features, and trains one layer for each rate by SGD with momentum and a cosine schedule, on all but
// a fifth of each class. The rate that does best on that fifth is then used on all rows.
// One rank calls it, with every row. `images` has their labels. Throws InputError if a feature is not finite.
LinearFit fit_linear_layer(const Session& session, const Features& features, const Dataset& images,
                           const LinearFitOptions& options);

// For each row, by the fitted layer.
std::vector<Prediction> predictions_of(const Session& session, const LinearFit& layer, const Features& features);

}  // namespace tacit
