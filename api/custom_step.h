// A user's loss on the network: what `train` and `Trainer` share.
#pragma once

#include <functional>
#include <vector>

#include "methods/common/self_supervised.h"
#include "tacit/method.h"

namespace tacit::v2 {

// The model's, the optimiser's, the teacher's and the method's parameters. Throws std::invalid_argument for a method
// that is not whole.
SettingSpecs custom_settings(const Method& method);

// Gives those of the method's defaults that are settings here.
void give_defaults(const Method& method, tacit::Settings& settings);

// A method with those settings resolved.
struct CustomPlan {
  // `batch` is over all ranks. Throws InputError.
  CustomPlan(Method given, tacit::Settings& settings, const Model& model, int64_t batch);

  Method method;
  SelfSupervised task;  // Without its data, views and schedule.
};

// Gives the batch's labels as i32 [rows], and sees to it that they are below `classes`.
using LabelSource = std::function<tacit::Tensor(int64_t classes)>;

// The loss, and then what the method reports beside it.
NamedTensors trace_custom_loss(const CustomPlan& plan, const Student& student, const std::vector<tacit::Tensor>& views,
                               const LabelSource& labels);

}  // namespace tacit::v2
