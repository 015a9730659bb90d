// SuNCEt (Assran et al. 2020): each labelled image must get its own label from the others, as its soft neighbours.
#pragma once

#include "objectives/neighbours.h"

namespace tacit {

struct SuncetOptions {
  SupportLayout supports;
  double temperature = 0.1, smoothing = 0;
  int bn_groups = 1;               // Over the batch of all ranks.
  bool frozen_statistics = false;  // For fine-tuning: batch norm uses its running statistics, and leaves them alone.
};

// This rank's rows of each view, as 8-bit [rows, H, W, 3], all of one size.
struct SuncetBatch {
  std::vector<Tensor> supports;    // Every class needs two rows or more, counting all views and ranks.
  std::vector<Tensor> unlabelled;  // None, or two views for SimCLR's loss: the same one, with each image as a class.
  Tensor supervised_weight;        // Optional: a scalar that multiplies the supports' loss.
};

// Means over this rank's rows.
struct SuncetLoss {
  Tensor loss;                     // supervised_weight * supervised + contrastive
  Tensor supervised, contrastive;  // Of the supports; and of the unlabelled views, or 0.
  Tensor accuracy;                 // The share of supports whose own class is the likeliest.
};

SuncetLoss suncet_loss(const EmbeddingNetwork& network, const Parameters& parameters, const SuncetOptions& options,
                       const SuncetBatch& batch);

}  // namespace tacit
