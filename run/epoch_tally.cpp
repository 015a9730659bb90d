#include "run/epoch_tally.h"

namespace tacit {

void EpochTally::add(const NamedValues& metrics) {
  ++steps;
  for (const auto& [name, value] : metrics) sums[name] += value;
}

NamedValues EpochTally::means(NamedValues metrics) const {
  for (auto& [name, value] : metrics) {
    if (sums.contains(name)) value = sums.at(name) / static_cast<double>(steps);
  }
  return metrics;
}

void EpochTally::end_epoch(int64_t epoch) {
  if (sums.contains("loss")) {
    const double loss = sums.at("loss") / static_cast<double>(steps);
    if (lowest_loss.epoch == 0 || loss < lowest_loss.value) lowest_loss = {epoch, loss};
  }
  steps = 0;
  sums.clear();
}

void EpochTally::add_score(int64_t epoch, double score) {
  if (highest_score.epoch == 0 || score > highest_score.value) highest_score = {epoch, score};
}

}  // namespace tacit
