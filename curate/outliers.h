// Images that are unlike the rest.
#pragma once

#include "curate/duplicates.h"

namespace tacit {

struct Oddness {
  float score;   // From 0 to 2, which is a blank image's.
  bool flagged;  // It lies beyond Tukey's fence, or is blank.
};
// By row. An image's own reach counts twice as much as its neighbours' mean.
std::vector<Oddness> find_outliers(const Duplicates& duplicates, const Looks& looks);

}  // namespace tacit
