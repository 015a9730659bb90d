// Training from pretrained weights without harming them. docs/weights.md has the evidence.
#pragma once

#include "engine/optimizer.h"
#include "engine/schedule.h"
#include "weights/model.h"

namespace tacit {

// --adapt, --trained-stages, --trunk-rate and --layer-decay.
SettingSpecs adaptation_settings();

// Under --adapt gentle, batch norm stays as it is, and so do the early stages. The last stages' filters move by a
// small share of their own size, whatever the scale of the loss or of the weights. Heads train as usual.
// In any run, --layer-decay slows the stages that are further from the heads.
class Adaptation {
 public:
  // `images` is null for --fake. A transformer under AdamW has a default trunk rate of its own. Throws InputError.
  Adaptation(Settings& settings, const Model& model, const Dataset* images, const RateSchedule& schedule, int64_t batch,
             double default_trunk_rate);

  // With the trunk's rules replaced if it is gentle, and its rates decayed.
  OptimizerOptions applied_to(OptimizerOptions optimizer) const;
  // Adds a line for the user on each of those that applies.
  void describe(std::vector<std::string>& summary) const;

 private:
  bool gentle_, transformer_;
  bool new_stem_;  // It takes other bands than RGB, which it has yet to learn.
  int stages_, trained_stages_ = 0;
  double trunk_rate_ = 1, layer_decay_ = 1;
};

// Of 16 to `most` images, so that a pass over a small set takes many steps.
int64_t gentle_batch(const Dataset* images, int64_t most);

}  // namespace tacit
