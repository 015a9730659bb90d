// The order in which a training with little time looks at its images, so that any first part is a fair sample.
#pragma once

#include "data/dataset.h"

namespace tacit {

struct Pool {
  // All of `set`, with its labels, in a drawn order.
  Pool(const DatasetPtr& set, uint64_t seed);
  // The labelled images, a round of the classes at a time, and then the rest of `set` in a drawn order. Those have no
  // label here, whatever `set` says. An image that is in both comes once.
  Pool(const DatasetPtr& set, const DatasetPtr& labelled, uint64_t seed);

  DatasetPtr images;
  std::vector<int64_t> source;  // Each one's index in `set`, or -1.
  int64_t labelled = 0;         // How many come first.
};

}  // namespace tacit
