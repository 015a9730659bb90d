// The linear probe on cached features. It is the one fit outside the loop, as it takes no steps on images.
#pragma once

#include "train/trainer.h"

namespace tacit {

struct FastSchedule {
  int64_t batch = 0;
  RateSchedule schedule;
};
// By --batch, --epochs and --lr. Throws InputError.
FastSchedule fast_schedule(Settings& settings, const Dataset& images);

// The layer is fitted to standardised features of centre views, at the rate that does best on held-out training images.
// It leaves a run folder like the standard probe's. All ranks call it together.
TrainingResult fast_probe(const Trainable& probe, Settings& settings, Communicator& world, Observer& observer);
// The same on the features in a file. There is no network, so --logdir gets the layer alone.
TrainingResult probe_feature_file(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
