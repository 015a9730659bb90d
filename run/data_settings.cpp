#include "run/data_settings.h"

namespace tacit {

SettingSpecs data_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"max-megapixels", real, execution, "Refuse larger images (256)", 1e-6},
      {"path-column", text, execution, "A table's column of paths or ids, by name or by number from 1"},
      {"label-column", text, execution, "A table's column of labels, or none; for one-hot labels, FIRST..LAST"},
      {"split-column", text, execution,
       "A table's column that says train, val or test; none; or COLUMN=VALUE for validation rows"},
      {"image-folder", path, execution, "The folder of a table's images; default: found near the table"},
      {.name = "subfolders",
       .type = text,
       .role = execution,
       .help = "Whether subfolders are classes; default: worked out from their names",
       .choices = {"classes", "none"}},
  };
}

DataOptions data_options(Settings& settings) {
  // A run records only those that were given. Its data's fingerprint covers what they come to.
  const auto if_given = [&](const std::string& name) { return settings.given(name) ? settings.text(name) : ""; };
  DataOptions options;
  options.max_megapixels = settings.real("max-megapixels", default_max_megapixels);
  options.path_column = if_given("path-column");
  options.label_column = if_given("label-column");
  options.split_column = if_given("split-column");
  options.image_folder = settings.path("image-folder");
  options.subfolders = if_given("subfolders");
  return options;
}

}  // namespace tacit
