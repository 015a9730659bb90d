// The flags that say how to read a data set.
#pragma once

#include "data/dataset.h"
#include "run/settings.h"

namespace tacit {

SettingSpecs data_settings();
DataOptions data_options(Settings& settings);

}  // namespace tacit
