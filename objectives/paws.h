// PAWS (Assran et al. 2021): two views of an image must get the same soft label from their labelled neighbours.
#pragma once

#include "objectives/neighbours.h"

namespace tacit {

struct PawsOptions {
  SupportLayout supports;
  double temperature = 0.1, sharpening = 0.25, smoothing = 0.1;
  double me_max_weight = 1;
  int bn_groups = 1;  // Over the batch of all ranks.
  // Do as suncet does: the small views move the running statistics too.
  bool parity = false;
};

// This rank's rows of each view, as 8-bit [rows, H, W, 3].
struct PawsBatch {
  std::vector<Tensor> supports;    // One view or more, of the large size.
  std::vector<Tensor> unlabelled;  // Two large views, and then any small ones.
  Tensor prior;  // Optional, fp32 [total classes]: the shares that me-max pulls towards, in place of equal ones.
};

struct PawsLoss {
  Tensor loss;           // cross_entropy + me_max_weight * me_max
  Tensor cross_entropy;  // The mean over this rank's rows.
  Tensor me_max;         // Of all ranks: from -ln(classes) to 0, or with a prior from 0 up. 0 if it has no weight.
  Tensor confidence;     // The mean of this rank's large views' largest target.
};

PawsLoss paws_loss(const EmbeddingNetwork& network, const Parameters& parameters, const PawsOptions& options,
                   const PawsBatch& batch);

}  // namespace tacit
