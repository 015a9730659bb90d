// Whether one rung is better than another, by the labels that both were scored on.
#pragma once

#include <optional>

#include "engine/array.h"

namespace tacit {

struct Outcomes {
  static constexpr int32_t unscored = -1, wrong = 0, right = 1;

  int64_t count(int32_t outcome) const;
  int64_t scored() const { return count(right) + count(wrong); }
  // In percent, if any label was scored.
  std::optional<double> top1() const;
  // Only of the labels that `other` was scored on.
  Outcomes among(const Outcomes& other) const;
  Array array() const { return Array::of({std::ssize(of_label)}, of_label); }

  std::vector<int32_t> of_label;
};

// With so many labels, a gain of two points shows. With fewer, a draw says nothing.
inline constexpr int64_t labels_enough_to_tell = 1000;

// McNemar's test, one-sided at 5%: only the labels that one has right and the other wrong count.
struct Contest {
  Contest(const Outcomes& challenger, const Outcomes& holder);

  bool won() const { return beyond_noise(gained, lost); }
  bool was_lost() const { return beyond_noise(lost, gained); }

  int64_t gained = 0, lost = 0;

 private:
  static bool beyond_noise(int64_t more, int64_t fewer);
};

}  // namespace tacit
