// Learning embeddings that tell identities apart: a classifier with or without a margin, and losses on the
// embeddings themselves. Whatever looks across rows sees the batch of all ranks.
#pragma once

#include <optional>
#include <string_view>

#include "engine/parameters.h"
#include "objectives/per_step.h"

namespace tacit {

enum class IdentityLoss : uint8_t {
  softmax,
  sphereface,  // A-Softmax (Liu et al. 2017)
  cosface,     // Wang et al. 2018
  arcface,     // Deng et al. 2019
  focal,       // Lin et al. 2017, on the logits of the mix's first loss of the four above, or else on softmax's.
  centre,      // Wen et al. 2016
  triplet,     // Batch-hard (Hermans et al. 2017)
};
// In the enum's order.
inline constexpr std::array<std::string_view, 7> identity_loss_names{"softmax", "sphereface", "cosface", "arcface",
                                                                     "focal",   "centre",     "triplet"};

struct IdentityOptions {
  struct Term {
    IdentityLoss loss;
    double weight = 1;  // At 0 the loss is only logged.
  };
  std::vector<Term> losses{{IdentityLoss::softmax}};  // At least one, and each at most once.
  int64_t classes = 0;
  bool sharded = false;  // Each rank holds only its share of the classes' rows. The result is the same.

  double scale = 64;  // Of CosFace's and ArcFace's cosines.
  double cosface_margin = 0.35;
  double arcface_margin = 0.5;  // Radians, below pi.
  int sphereface_margin = 4;    // Multiplies the angle.
  // A-Softmax blends in lambda = max(least, start / (1 + decay * step)) parts of the logit without a margin.
  struct Annealing {
    double start = 1000, decay = 0.12, least = 5;
  } annealing;
  double focal_exponent = 2;
  double centre_rate = 0.01;             // How far each row pulls its centre.
  std::optional<double> triplet_margin;  // Without one the loss is soft.

  double dropout = 0;                   // The share of the embedding that the classifier does not see; below 1.
  uint64_t seed = 0;                    // Of the dropout.
  double classifier_deviation = 0.001;  // Of its starting weights.
  int bn_groups = 1;                    // Over the batch of all ranks.
};

struct IdentityLosses {
  // Means over this rank's rows: "loss", the weighted sum; each loss under its name, without its weight; then
  // "embedding_norm", and those of "accuracy" (a share, judged without the margin), "target_cosine", "lambda",
  // "positive_distance" and "negative_distance" that the losses give.
  NamedTensors metrics;
  // For after the optimiser's step, and only if that was `applied`: each row pulls the centre loss's centre to itself.
  std::function<void(const Tensor& applied)> move_centres;
};

// Where the losses need them, it declares "classifier.weight" among the parameters, and "centre_loss.centres" in the
// state. Both are [classes, D].
class Identity {
 public:
  // `encoder` gives fp32 embeddings.
  Identity(State& state, Encoder encoder, const Parameters& parameters, IdentityOptions options);

  // On this rank's rows: 8-bit images [N, H, W, 3] and i32 labels [N], below `classes`.
  IdentityLosses losses(const Tensor& images, const Tensor& labels, const PerStep& per_step) const;

 private:
  Encoder encoder_;
  IdentityOptions options_;
  Parameters parameters_;
  VariableGroup& centres_;
};

}  // namespace tacit
