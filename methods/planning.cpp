#include "methods/planning.h"

#include <fmt/core.h>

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

std::string Planning::because(const std::string& name, const std::string& value, const std::string& reason) const {
  return fmt::format("{}, {}", value, chosen_.contains(name) ? reason : "as given");
}

}  // namespace tacit
