// A run's scores on named sets.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/observer.h"

namespace tacit {

struct SetScores {
  std::string name;
  int64_t count = 0;  // Images or pairs.
  Scores scores;
};

struct EvaluationResult {
  int64_t step = 0;
  std::vector<SetScores> sets;

  // Of a watch on a training: whether that ended, and the steps whose checkpoints were scored or could not be read.
  struct Watched {
    bool finished = false;
    std::vector<int64_t> scored, skipped;
  };
  std::optional<Watched> watched;
};

}  // namespace tacit
