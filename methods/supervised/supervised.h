// What the linear probe and fine-tuning share: a trunk under a linear layer, trained on labels.
#pragma once

#include "engine/optimizer.h"
#include "methods/method.h"
#include "objectives/drop_path.h"

namespace tacit {

// Labelled images and the model that will see them.
struct SupervisedTask {
  // `defaults` has no image size: that is the data's. Throws InputError.
  static SupervisedTask resolve(Settings& settings, const Splits& data, Model::Defaults defaults = {});

  int64_t steps_per_epoch(int64_t batch) const;

  Splits data;  // Empty for --fake.
  Model model;  // Its classifier is one layer, "encoder.classifier", until a method adds more.
  int64_t classes;
};

// A method that starts from --load, with `own` settings beside the model's and those that choose the labels.
Method supervised_method(const std::string& name, const SettingSpecs& own, decltype(Trainable::resolve) resolve);

// --labeled stands for --data where that is missing.
void take_labeled_for_data(Settings& settings);

struct SupervisedTraining {
  ViewRecipe view;
  int64_t batch;
  RateSchedule schedule;
  OptimizerOptions optimizer;
  bool frozen_trunk = false;  // Its weights and its running statistics.
  int bn_groups = 1;
  DropPathOptions drop_path{};
};

// Its scores are "top1" and "top5" on the validation images, and "train_top1" and "train_top5" on up to 10,000
// training images, all in their centre view. `line` tells the user how it trains.
Recipe supervised_recipe(const SupervisedTask& task, const SupervisedTraining& training, const std::string& line);

}  // namespace tacit
