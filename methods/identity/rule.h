// How identity training moves each part of its network.
#pragma once

#include "engine/optimizer.h"

namespace tacit {

struct IdentityRates {
  double weight_decay = 5e-4;  // On filters and matrices.
  // Multiply the step's rate: for "embedding.*", for "classifier.*", and for all else.
  double embedding = 1, classifier = 1, trunk = 1;

  VariableRule operator()(const Variable& variable) const {
    const double of_head = variable.name.starts_with("classifier.") ? classifier : embedding;
    const bool in_head = variable.name.starts_with("classifier.") || variable.name.starts_with("embedding.");
    return {in_head ? of_head : trunk, variable.role == Variable::Role::weight ? weight_decay : 0};
  }
};

}  // namespace tacit
