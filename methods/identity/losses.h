// --loss, and the settings of the losses that it names.
#pragma once

#include "objectives/identity.h"
#include "train/recipe.h"

namespace tacit {

SettingSpecs identity_loss_settings();

// Fills in the losses and their constants. Throws InputError.
void resolve_losses(Settings& settings, IdentityOptions& options);

bool has_loss(const IdentityOptions& options, IdentityLoss loss);
// Of the first classification loss, where every cosine is 0.
Chance chance_of(const IdentityOptions& options);

}  // namespace tacit
