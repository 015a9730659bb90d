// Which images' labels a run may learn from, and which it is scored on.
#pragma once

#include "data/dataset.h"
#include "run/settings.h"

namespace tacit {

// --labeled, --labels-per-class and --subset.
SettingSpecs label_settings();

// `train` has the labelled images alone: those of --labeled or else of `data`, narrowed by --subset and then by
// --labels-per-class, whose draw --seed keys. It has two classes or more, and none is empty.
// `val` is the first there is of --val, the validation split of --labeled, that of `data`, and up to 10,000 of the
// images whose labels were set aside. Throws InputError.
Splits resolve_labels(Settings& settings, const Splits& data);

}  // namespace tacit
