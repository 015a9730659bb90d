#include "objectives/byol.h"

#include "engine/ops.h"

namespace tacit {

Tensor byol_loss(const CrossedViews& views) {
  const auto distance = [&](int i) { return 2 - 2 * mean(sum(views.predictions[i] * views.targets[i], 1)); };
  const Tensor first = distance(0);
  return first + distance(1);
}

}  // namespace tacit
