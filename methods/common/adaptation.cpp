#include "methods/common/adaptation.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "engine/error.h"
#include "methods/common/layer_decay.h"
#include "methods/common/transformer_defaults.h"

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
       "How many of the trunk's last stages, or a ViT's blocks, a gentle run trains; default: a quarter, or half from "
       "2,000 images",
       1, 256},
      {"trunk-rate", real, result,
       "Multiplies the trunk's rate in a gentle run, or any run of identity; 0 holds its weights"},
      {"layer-decay", real, result,
       "Each stage or block has this share of the next one's rate; default: 1, or 0.75 for a pretrained ViT", 0, 1},
  };
}

Adaptation::Adaptation(Settings& settings, const Model& model, const Dataset* images, const RateSchedule& schedule,
                       int64_t batch, double default_trunk_rate)
    : gentle_(adapts_gently(settings)),
      transformer_(model.is_transformer()),
      new_stem_(model.channels() != 3),
      stages_(model.trunk.stages) {
  if (transformer_ || settings.given("layer-decay")) {
    layer_decay_ = settings.real("layer-decay", transformer_ && is_pretrained(settings) ? transformer_layer_decay : 1);
  }
  if (!gentle_) {
    for (const char* name : {"trained-stages", "trunk-rate"}) {
      if (!settings.given(name) || settings.identity().contains(name)) continue;
      throw InputError(fmt::format("{} needs --adapt gentle, and weights to start from.", settings.origin(name)));
    }
    return;
  }
  const int64_t count = images ? images->size() : INT32_MAX;
  const int64_t quarter = std::max(stages_ / 4, 1),
                wanted = settings.integer("trained-stages", count < 2000 ? quarter : 2 * quarter);
  trained_stages_ = static_cast<int>(std::min<int64_t>(wanted, stages_));
  const int64_t steps = settings.given("steps") ? settings.integer("steps", 0) : schedule.total_steps();
  const double passes = static_cast<double>(steps * batch) / static_cast<double>(count);
  const double usual = has_transformer_rates(settings, model) ? transformer_trunk_rate : default_trunk_rate;
  trunk_rate_ = settings.real("trunk-rate", usual * std::min(1., passes_at_full_rate / passes));
}

// Adam's steps are independent of the gradient's scale already, so it needs no LARS.
OptimizerOptions Adaptation::applied_to(OptimizerOptions optimizer) const {
  const int first_stage = trained_stages_ == stages_ ? 0 : stages_ - trained_stages_ + 1;
  const RuleOf gently = [first_stage, new_stem = new_stem_, rate = trunk_rate_,
                         lars = !op::Optimize::is_adam(optimizer.kind),
                         of_heads = optimizer.rule](const Variable& variable) -> VariableRule {
    if (!variable.stage) return of_heads(variable);
    const bool trains = *variable.stage >= first_stage || (*variable.stage == 0 && new_stem);
    if (!trains || variable.role != Variable::Role::weight) return {.rate = 0};
    return {.rate = rate, .lars = lars};
  };
  optimizer.rule = with_layer_decay(gentle_ ? gently : optimizer.rule, layer_decay_, stages_);
  return optimizer;
}

void Adaptation::describe(std::vector<std::string>& summary) const {
  const std::string_view stage = transformer_ ? "block" : "stage";
  if (gentle_) {
    summary.push_back(fmt::format("adapt   gently: {}{}the last {} of {} {}s train at --trunk-rate {:.3g}",
                                  transformer_ ? "the matrices of " : "batch norm is held, and ",
                                  new_stem_ ? "the stem and " : "", trained_stages_, stages_, stage, trunk_rate_));
  }
  if (layer_decay_ != 1) {
    summary.push_back(fmt::format("layers  each {} has {:g} of the next one's rate", stage, layer_decay_));
  }
}

int64_t gentle_batch(const Dataset* images, int64_t most) {
  if (images == nullptr) return most;
  return std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(images->size() / 16)), std::min<int64_t>(16, most),
                    most);
}

}  // namespace tacit
