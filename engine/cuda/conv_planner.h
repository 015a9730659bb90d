// Chooses a cuDNN engine for each convolution: by rule, by timing, or as an earlier run did. An engine must
// pass a trial run first.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/backend.h"
#include "engine/cuda/cudnn_plan.h"
#include "engine/cuda/device.h"
#include "engine/cuda/skipped_engines.h"

namespace tacit::cuda {

class ConvPlanner {
 public:
  ConvPlanner(Device& device, const BackendOptions& options);

  struct Choice {
    ConvPlan plan;
    std::string account;  // The engine's name, and those that failed before it.
  };
  // Made once for each problem, and valid for as long as the planner.
  const Choice& choose(const ConvProblem& problem);
  const TuningRecord& tuning() const { return tuning_; }

 private:
  using Handle = Owned<cudnnHandle_t, cudnnDestroy>;
  class Search;

  Device& device_;
  bool measure_;
  TuningRecord tuning_;
  SkippedEngines skipped_;
  Handle handle_, weight_gradient_handle_;  // One for each stream.
  std::map<std::string, Choice> choices_;
};

}  // namespace tacit::cuda
