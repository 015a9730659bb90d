// Runs a check on every instruction set that this machine has.
#pragma once

#include <hwy/targets.h>

#include "tests/support/catch.h"

namespace tacit::testing {

// Makes our kernels use one instruction set while it lives.
struct TargetScope {
  explicit TargetScope(int64_t target) { hwy::SetSupportedTargetsForTest(target); }
  ~TargetScope() { hwy::SetSupportedTargetsForTest(0); }
};

template <class Check>
void for_each_target(const Check& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const TargetScope scope(target);
    INFO(hwy::TargetName(target));
    check();
  }
}

}  // namespace tacit::testing
