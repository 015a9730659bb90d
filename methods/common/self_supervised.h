// What methods that learn without labels share. Any labels only score the trunk, by a vote of nearest neighbours.
#pragma once

#include <string>
#include <vector>

#include "methods/common/student.h"
#include "train/recipe.h"
#include "weights/model.h"

namespace tacit {

struct SelfSupervised {
  Splits data;  // Empty for --fake.
  Model model;
  std::vector<ViewRecipe> views;
  int64_t batch = 0;  // Over all ranks.
  int bn_groups = 1;
  RateSchedule schedule{};
  Descent descent;
  std::vector<double> view_scales;  // See Recipe.

  int64_t steps_per_epoch() const;
  // As in "batch 256, sgd at rate 0.06, 100 epochs of 195 steps". For a method that has --optimizer.
  std::string in_words(const Settings& settings) const;
  // `summary` tells the user what was chosen.
  Recipe recipe(const std::vector<std::string>& summary, const Chance& chance,
                decltype(Recipe::make_learner) make_learner) const;
};

// --head-width: of a projection head's hidden layers. A `fallback` of 0 means twice the trunk's features.
SettingSpec head_width_setting();
int64_t resolve_head_width(Settings& settings, const Model& model, int64_t fallback);

// Throws InputError for a --val that cannot be scored.
void require_scorable_val(const Settings& settings, const Splits& data);

// A method derives from it, and adds `trace_step`. Its score is "knn_top1".
class KnnLearner : public Learner {
 public:
  KnnLearner(State& state, DType precision, const SelfSupervised& task);

  Scores score(const Session& session) const override;
  const Parameters* encoder() const override { return &student_.delivered(); }

 protected:
  const SelfSupervised& task() const { return task_; }
  const Student& student() const { return student_; }
  Update minimize(const Tensor& loss, StepInputs& inputs, const Tensor& rate) const;

 private:
  SelfSupervised task_;
  Student student_;
};

}  // namespace tacit
