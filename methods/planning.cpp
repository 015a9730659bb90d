#include "methods/planning.h"

#include <fmt/core.h>

#include "dist/cores.h"
#include "dist/together.h"

namespace tacit {

std::string duration_in_words(double seconds) {
  if (seconds < 99) return fmt::format("{:.2g} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} minutes", seconds / 60) : fmt::format("{:.1f} hours", seconds / 3600);
}

void Planning::choose(const std::string& name, const SettingValue& value) {
  if (!settings.given(name)) chosen_.insert(name);
  settings.give(name, to_text(value), "the chosen --" + name);
}

void Planning::say(std::string_view topic, const std::string& reason) {
  reasons_.push_back(fmt::format("{:8}{}: {}", reasons_.empty() ? "plan" : "", topic, reason));
}

void Planning::say_method(std::string_view name) {
  say("method",
      fmt::format("{}, as {}", name,
                  images.classes().empty() ? "there are no labels"
                                           : "there is no --labeled; the data's own labels only score the result"));
}

std::string Planning::because(const std::string& name, const std::string& value, const std::string& reason) const {
  return fmt::format("{}, {}", value, chosen_.contains(name) ? reason : "as given");
}

Planning::Budget budget_for(double seconds, Settings& flags, const Session& session) {
  // Round figures for what a step sustains. They choose the model, which must not hang on a noisy timing.
  constexpr double gflops_per_core = 100, gflops_per_gpu = 50000;
  const bool gpu = session.backend->asynchronous();
  const auto threads =
      static_cast<double>(flags.given("threads") ? flags.integer("threads", 0) : cores_of_this_machine());
  const double gflop = seconds * (gpu ? gflops_per_gpu : gflops_per_core * threads);
  return {seconds, gather(session.world, std::vector{gflop}).front(), gpu};
}

std::filesystem::path folder_of_flags(const std::string& command, Settings flags, const Dataset& images,
                                      const std::vector<std::string>& paths) {
  flags.resolve_given();
  uint64_t hash = hash_text(flags.text("precision", "auto"), images.fingerprint());
  for (const auto& [name, value] : flags.identity()) hash = hash_text(fmt::format(" {}={}", name, value), hash);
  for (const std::string& name : paths) {
    if (flags.given(name)) hash = hash_text(name + std::filesystem::weakly_canonical(flags.path(name)).string(), hash);
  }
  return std::filesystem::path("runs") / fmt::format("{}-{:08x}", command, mix_bits(hash) >> 32);
}

}  // namespace tacit
