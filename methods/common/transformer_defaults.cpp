#include "methods/common/transformer_defaults.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/error.h"

namespace tacit {

bool has_transformer_rates(const Settings& settings, const Model& model) {
  const SettingTexts resolved = settings.identity();
  return model.is_transformer() && (!resolved.contains("optimizer") || resolved.at("optimizer").starts_with("adam"));
}

OptimizerOptions resolve_adamw(Settings& settings) {
  return {.kind = OptimizerOptions::Kind::adamw,
          .clip_norm = settings.knows("clip-norm") ? settings.real("clip-norm", adamw_clip_norm) : adamw_clip_norm,
          .rule = decay_weights(settings.real("weight-decay", adamw_weight_decay))};
}

// AdamW moves each weight by about the rate in a step, however small its gradient is.
double adamw_rate(Settings& settings, int64_t batch) {
  const double rate = 1e-3 * std::sqrt(static_cast<double>(batch) / 256);
  // A user's own method has one rate for all layers, so that must be as low as a gentle run's trunk has.
  if (!settings.offers("adapt", "gentle")) return settings.given("init") ? transformer_trunk_rate * rate / 2 : rate;
  return is_pretrained(settings) && !adapts_gently(settings) ? rate / 10 : rate;
}

double adamw_warmup_epochs(int64_t epochs) { return std::min(static_cast<double>(epochs) / 10, 10.); }

SettingSpec drop_path_setting() {
  return {"drop-path",
          SettingSpec::Type::real,
          SettingSpec::Role::result,
          "How often a ViT's last block skips a branch, and earlier ones less; default: 0.1, or 0 in a gentle run",
          0,
          0.9};
}

DropPathOptions resolve_drop_path(Settings& settings, const Model& model) {
  if (model.trunk.branches > 0) {
    return {settings.real("drop-path", adapts_gently(settings) ? 0 : 0.1), model.trunk.branches,
            static_cast<uint64_t>(settings.integer("seed", 0))};
  }
  if (!settings.given("drop-path")) return {};
  throw InputError(fmt::format("{} is for Vision Transformers, and the model is a {}. Leave it out.",
                               settings.origin("drop-path"), model.arch));
}

int64_t batch_limit(const Model& model, int64_t views) {
  if (!model.is_transformer()) return INT64_MAX;
  constexpr int64_t budget = 6'000'000'000, kept_by_a_block = 16;  // Bytes, and multiples of its input.
  const int64_t bytes = views * model.trunk.stages * kept_by_a_block * model.token_values() * 4;
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(budget / bytes, 2)));
}

}  // namespace tacit
