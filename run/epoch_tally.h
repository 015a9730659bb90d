// Means of the metrics over the current epoch, and the best epochs so far. Checkpoints carry it.
#pragma once

#include <map>

#include "run/observer.h"

namespace tacit {

struct EpochTally {
  struct Best {
    int64_t epoch = 0;  // Counted from 1; 0 while there is none.
    double value = 0;
    bool operator==(const Best&) const = default;
  };

  int64_t steps = 0;  // In the sums. Steps that fp16 skipped are left out.
  std::map<std::string, double> sums;
  Best lowest_loss, highest_score;

  void add(const NamedValues& metrics);
  // With the names and order of `metrics`, whose values stand in while no step has counted.
  NamedValues means(NamedValues metrics) const;
  void end_epoch(int64_t epoch);
  void add_score(int64_t epoch, double score);

  bool operator==(const EpochTally&) const = default;
};

}  // namespace tacit
