// Fits one method's training into a budget of time: its settings, from the data, the device and a few timed steps.
#pragma once

#include "methods/method.h"

namespace tacit {

struct TrainingPlan {
  Method method;
  Settings settings;  // For `train`.
  Splits data;
  std::vector<std::string> reasons;  // A line for each choice.
};

// What `settings` give stands. If their --logdir has a config.json, that has the rest; otherwise a few steps are timed.
// It writes no run. All ranks call it together. Throws InputError.
TrainingPlan plan_training(Method method, Settings settings, Splits data, double seconds, Communicator& world,
                           Observer& observer);

}  // namespace tacit
