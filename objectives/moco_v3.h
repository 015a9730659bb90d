// MoCo v3 (Chen, Xie and He 2021): each view's prediction picks its key from among the batch's. There is no queue.
#pragma once

#include "objectives/momentum.h"

namespace tacit {

struct MocoV3Loss {
  Tensor loss, accuracy;  // Means over this rank's rows; accuracy is a share.
};

// 2 * temperature times the cross-entropy, summed over both directions. The keys of all ranks compete.
MocoV3Loss moco_v3_loss(const CrossedViews& views, double temperature);

}  // namespace tacit
