#include "methods/common/adaptation.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "engine/error.h"

namespace tacit {
namespace {

// A longer run has a lower rate, so that it drifts no further on the same images.
constexpr double passes_at_full_rate = 60;

}  // namespace

SettingSpecs adaptation_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {.name = "adapt",
       .type = text,
       .role = result,
       .help = "gentle keeps what the starting weights know, and is the default for pretrained ones; full trains as "
               "from scratch",
       .choices = {"gentle", "full"}},
      {"trained-stages", integer, result,
       "How many of the trunk's last stages a gentle run trains; default: 1, or 2 from 2,000 images", 1, 5},
      {"trunk-rate", real, result,
       "Multiplies the trunk's rate in a gentle run, or any run of identity; 0 holds its weights"},
  };
}

Adaptation::Adaptation(Settings& settings, const Model& model, const Dataset* images, const RateSchedule& schedule,
                       int64_t batch, double default_trunk_rate)
    : gentle_(adapts_gently(settings)), stages_(model.trunk.stages) {
  if (!gentle_) {
    for (const char* name : {"trained-stages", "trunk-rate"}) {
      if (!settings.given(name) || settings.identity().contains(name)) continue;
      throw InputError(fmt::format("{} needs --adapt gentle, and weights to start from.", settings.origin(name)));
    }
    return;
  }
  const int64_t count = images ? images->size() : INT32_MAX;
  const int64_t wanted = settings.integer("trained-stages", count < 2000 ? 1 : 2);
  trained_stages_ = static_cast<int>(std::min<int64_t>(wanted, stages_));
  const int64_t steps = settings.given("steps") ? settings.integer("steps", 0) : schedule.total_steps();
  const double passes = static_cast<double>(steps * batch) / static_cast<double>(count);
  trunk_rate_ = settings.real("trunk-rate", default_trunk_rate * std::min(1., passes_at_full_rate / passes));
}

// Adam's steps are independent of the gradient's scale already, so it needs no LARS.
OptimizerOptions Adaptation::applied_to(OptimizerOptions optimizer) const {
  if (!gentle_) return optimizer;
  const int first_stage = trained_stages_ == stages_ ? 0 : stages_ - trained_stages_ + 1;
  optimizer.rule = [first_stage, rate = trunk_rate_, lars = !op::Optimize::is_adam(optimizer.kind),
                    of_heads = optimizer.rule](const Variable& variable) -> VariableRule {
    if (!variable.stage) return of_heads(variable);
    if (*variable.stage < first_stage || variable.role != Variable::Role::weight) return {.rate = 0};
    return {.rate = rate, .lars = lars};
  };
  return optimizer;
}

void Adaptation::describe(std::vector<std::string>& summary) const {
  if (!gentle_) return;
  summary.push_back(
      fmt::format("adapt   gently: batch norm is held, and the last {} of {} stages train at --trunk-rate {:.3g}",
                  trained_stages_, stages_, trunk_rate_));
}

int64_t gentle_batch(const Dataset* images, int64_t most) {
  if (images == nullptr) return most;
  return std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(images->size() / 16)), std::min<int64_t>(16, most),
                    most);
}

}  // namespace tacit
