// What BYOL, MoCo v3 and DINO share: a student, a teacher that is its moving average, and the settings of their run.
#pragma once

#include "methods/common/data_kind.h"
#include "methods/common/self_supervised.h"

namespace tacit {

// A recipe's defaults. Its rate and decay apply with its own optimiser, and neither to a gentle run nor to a pretrained
// ViT.
struct MomentumDefaults {
  DescentDefaults descent;
  double rate;  // For a batch of 256. It grows with the batch, or for thumbnails with its square root.
  double final_rate = 0;
  int64_t epochs = 100;
  double warmup_share = 0.1;
  double teacher_momentum = 0.99;  // At the first step. A short run has less, so that its teacher keeps up.
};

// With --recipe, and those of the views, the optimiser, the teacher and the model.
SettingSpecs momentum_settings(const SettingSpecs& own);

// BYOL's two views, and its small ones as DINO has them. Only photographs are blurred or solarised.
enum class ViewRole : uint8_t { first, second, small };
ViewRecipe byol_view(const DataKind& kind, const Model& model, ViewRole role, ImageSize size, RandomCrop crop);

// Completes a task that has its model and its views, and returns the lines that describe it. `details` are the method's
// own choices, in words. Throws InputError.
std::vector<std::string> resolve_momentum_training(SelfSupervised& task, Settings& settings, Ranks ranks,
                                                   const DataKind& kind, const MomentumDefaults& defaults,
                                                   std::string_view details);

}  // namespace tacit
