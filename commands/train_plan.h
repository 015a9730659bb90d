// The choices of `tacit train`: a method and its settings, from the data, the device and a budget of time.
#pragma once
#include "methods/method.h"

namespace tacit {

// The data, --labeled, --minutes, --queue, and the flags that all methods share.
SettingSpecs automatic_settings();

struct TrainingPlan {
  Method method;
  Settings settings;  // For `train`, with a --logdir.
  Splits data;
  std::vector<std::string> reasons;  // A line for each choice.
};

// What `flags` give stands. If the run folder has a config.json, that has the rest; otherwise a few steps are timed.
// It writes no run. All ranks call it together. Throws InputError.
TrainingPlan plan_training(Settings& flags, Communicator& world, Observer& observer);

}  // namespace tacit
