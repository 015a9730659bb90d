// The network that a method trains, with its optimiser and any teacher.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/optimizer.h"
#include "engine/schedule.h"
#include "weights/model.h"

namespace tacit {

// An exponential moving average (EMA) of the student's weights.
struct Teacher {
  ValueSchedule momentum;
  std::string name = "teacher";  // Of its tensors in a checkpoint.
};

// --teacher-momentum and --final-teacher-momentum, between which the momentum follows a cosine.
SettingSpecs teacher_settings();
Teacher resolve_teacher(Settings& settings, double momentum = 0.99, double final_momentum = 1);

// How the weights move, but for the rate.
struct Descent {
  OptimizerOptions optimizer;
  ValueSchedule decay;  // Optional: multiplies the weight decay.
  std::optional<Teacher> teacher;
};

// --optimizer, --weight-decay, --final-weight-decay and --clip-norm.
SettingSpecs optimizer_settings();
// `optimizer` is the default, as --optimizer would name it. A transformer's is adamw, with clipping. Throws InputError.
Descent resolve_descent(Settings& settings, const Model& model, const std::string& optimizer);
// A peak rate that suits the optimiser that was resolved.
double usual_rate(Settings& settings, const Model& model, int64_t batch);

// Its state is "encoder.*", the teacher's and the optimiser's.
class Student {
 public:
  Student(State& state, DType precision, const Descent& descent);

  const Parameters& parameters() const { return parameters_; }
  // Throws std::invalid_argument if it has none.
  const Parameters& teacher() const;

  // Traces a step down `loss`. `scheduled` turns a schedule into an input of the graph.
  using ScheduledInput = std::function<Tensor(const ValueSchedule&)>;
  Update minimize(const Tensor& loss, const Tensor& rate, const ScheduledInput& scheduled) const;

 private:
  Descent descent_;
  Parameters parameters_;
  std::optional<Parameters> teacher_;
  Optimizer optimizer_;
};

}  // namespace tacit
