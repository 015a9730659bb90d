// The cuDNN engines that the user rules out with TACIT_SKIP_ENGINES, as in "58,weight-gradient:65".
#pragma once

#include <set>
#include <string>

#include "engine/conv_staging.h"

namespace tacit::cuda {

class SkippedEngines {
 public:
  // Reads the variable. Throws InputError.
  SkippedEngines();

  bool empty() const { return engines_.empty(); }
  bool contains(Pass pass, int64_t index) const { return engines_.contains({pass, index}); }
  // A sentence that says how to rule this one out.
  static std::string remedy(Pass pass, int64_t index);

 private:
  std::set<std::pair<Pass, int64_t>> engines_;  // Each pass numbers its own.
};

}  // namespace tacit::cuda
