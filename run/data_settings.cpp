#include "run/data_settings.h"

namespace tacit {

SettingSpecs data_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"max-megapixels", real, execution, "Refuse larger images (256)", 1e-6},
  };
}

DataOptions data_options(Settings& settings) {
  DataOptions options;
  options.max_megapixels = settings.real("max-megapixels", default_max_megapixels);
  return options;
}

}  // namespace tacit
