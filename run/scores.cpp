#include "run/scores.h"

#include <fmt/core.h>

#include <algorithm>

namespace tacit {
namespace {

std::string value_text(double value, bool percent) {
  return percent ? fmt::format("{:.2f}%", value) : fmt::format("{:.4g}", value);
}

}  // namespace

void tell_scores(Observer& observer, const Scores& scores, const std::string& when) {
  for (const Score& score : scores) {
    observer.note(fmt::format("{} {}: {}", score.name, when, value_text(score.value, score.percent)));
  }
}

void tell_parts(Observer& observer, const Scores& scores) {
  constexpr size_t most = 20;
  for (const Score& score : scores) {
    NamedValues parts = score.parts;
    if (parts.empty()) continue;
    std::string heading = score.name + " by class";
    if (parts.size() > most) {
      heading += fmt::format(", the lowest {} of {} (--json has all)", most, parts.size());
      std::ranges::stable_sort(parts, {}, &NamedValues::value_type::second);
      parts.resize(most);
    }
    observer.note(heading + ":");
    for (const auto& [name, value] : parts) {
      observer.note(fmt::format("  {:>7}  {}", value_text(value, score.percent), name));
    }
  }
}

}  // namespace tacit
