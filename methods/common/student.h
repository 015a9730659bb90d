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
  // It is the run's result. Its tensors are then "encoder.*", which every command reads, and the student's "student.*".
  bool delivered = false;
};

// --teacher-momentum and --final-teacher-momentum, between which the momentum follows a cosine.
SettingSpecs teacher_settings();
Teacher resolve_teacher(Settings& settings, double momentum = 0.99, double final_momentum = 1);

// How the weights move, but for the rate.
struct Descent {
  OptimizerOptions optimizer;
  ValueSchedule decay;  // Optional: multiplies the weight decay.
  std::optional<Teacher> teacher;
  ValueSchedule late_rate;  // Optional: multiplies the rate of the variables whose rule is `late`.
};

// What is left out follows the optimiser and the model.
struct DescentDefaults {
  std::string optimizer;  // As --optimizer would name it. A transformer's is always adamw.
  std::optional<double> weight_decay{}, final_weight_decay{}, clip_norm{};
  bool spares_biases = false;  // From the decay of sgd, and norms too. The other optimisers always do.
  double trust = OptimizerOptions().trust;
};

// --optimizer, --weight-decay, --final-weight-decay and --clip-norm.
SettingSpecs optimizer_settings();
// Throws InputError.
Descent resolve_descent(Settings& settings, const Model& model, const DescentDefaults& defaults);
// A peak rate that suits the optimiser that was resolved.
double usual_rate(Settings& settings, const Model& model, int64_t batch);

// Its state is "encoder.*", the teacher's and the optimiser's.
class Student {
 public:
  Student(State& state, DType precision, const Descent& descent);

  const Parameters& parameters() const { return parameters_; }
  // Throws std::invalid_argument if it has none.
  const Parameters& teacher() const;
  // The network that is scored and exported.
  const Parameters& delivered() const;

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
