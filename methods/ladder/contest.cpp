#include "methods/ladder/contest.h"

#include <algorithm>
#include <cmath>

namespace tacit {

int64_t Outcomes::count(int32_t outcome) const { return std::ranges::count(of_label, outcome); }

std::optional<double> Outcomes::top1() const {
  if (scored() == 0) return std::nullopt;
  return 100. * static_cast<double>(count(right)) / static_cast<double>(scored());
}

Outcomes Outcomes::among(const Outcomes& other) const {
  Outcomes shared = *this;
  for (size_t label = 0; label < of_label.size(); ++label) {
    if (other.of_label.at(label) == unscored) shared.of_label[label] = unscored;
  }
  return shared;
}

Contest::Contest(const Outcomes& challenger, const Outcomes& holder) {
  for (size_t label = 0; label < challenger.of_label.size(); ++label) {
    const int32_t now = challenger.of_label[label], before = holder.of_label.at(label);
    gained += now == Outcomes::right && before == Outcomes::wrong ? 1 : 0;
    lost += now == Outcomes::wrong && before == Outcomes::right ? 1 : 0;
  }
}

// The normal approximation, with its correction for continuity. Five to none is the least that passes.
bool Contest::beyond_noise(int64_t more, int64_t fewer) {
  return static_cast<double>(more - fewer - 1) > 1.645 * std::sqrt(static_cast<double>(more + fewer));
}

}  // namespace tacit
