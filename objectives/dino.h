// DINO (Caron et al. 2021): from every view, a student matches its teacher's choice of prototypes for the large views.
#pragma once

#include "engine/optimizer.h"
#include "objectives/drop_path.h"
#include "objectives/neighbours.h"

namespace tacit {

struct DinoOptions {
  int64_t prototypes = 65536;
  bool sinkhorn = false;  // Balances the prototypes within each batch. Otherwise a moving centre does.
  double student_temperature = 0.1, centre_momentum = 0.9;
  int bn_groups = 1;
  DropPathOptions drop_path{};
};

struct DinoLoss {
  Tensor loss;            // The mean cross-entropy over this rank's images and all pairs of views.
  Tensor target_variety;  // How many prototypes the teacher uses: exp(entropy) of the mean target of all ranks.
  Tensor mean_logits;     // [K]: the teacher's, over both views and all ranks.
};

class Dino {
 public:
  // Makes the prototypes' rule `late`, so that a schedule can hold them still at first.
  static RuleOf with_late_prototypes(RuleOf rule);

  // `encoder` is the trunk and its head. The teacher keeps the running statistics, as it is the network that is used.
  Dino(State& state, Encoder encoder, const Parameters& student, const Parameters& teacher, const DinoOptions& options);

  // Two large views, and then any number of small ones of one size.
  DinoLoss loss(const std::vector<Tensor>& views, const Tensor& teacher_temperature, const PerStep& per_step) const;
  // After the update, and only if that was applied.
  void move_centre(const DinoLoss& loss, const Tensor& applied) const;

 private:
  Tensor student_embeddings(const std::vector<Tensor>& views, int first_view, const PerStep& per_step) const;
  Tensor logits(const Scope& scope, const Tensor& embeddings) const;
  Tensor centre(Graph& graph) const;

  EmbeddingNetwork network_;
  DinoOptions options_;
  Parameters student_, teacher_;
  VariableGroup& centre_;
};

}  // namespace tacit
