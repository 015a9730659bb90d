#pragma once

#include "train/recipe.h"

namespace tacit {

// PAWS, and by --sel its neighbour fine-tuning and SuNCEt, as the loop sees them.
Trainable paws_training();

}  // namespace tacit
