#pragma once

#include <optional>

#include "run/settings.h"

namespace tacit {

// Gives `settings` the values of a flat YAML or JSON mapping whose keys are flag names, with dashes
// or underscores. Throws InputError with the file and line.
void read_config_file(const std::filesystem::path& path, Settings& settings);

// What a run's config.json records, all resolved. Nothing if the file is missing, or is not of these settings.
std::optional<Settings> settings_in_config(const std::filesystem::path& path, SettingSpecs specs);

// Replaces the file atomically, with JSON that `read_config_file` reads.
void write_config_file(const std::filesystem::path& path, const SettingValues& settings);

struct ConfigEntry {
  std::string key;                   // "section.name"
  std::optional<std::string> value;  // Nothing for null.
  std::string origin;                // "run.yaml, line 3: section.name"
};

// The entries of a YAML mapping of sections. Throws InputError with the file and line.
std::vector<ConfigEntry> read_config_sections(const std::filesystem::path& path);

}  // namespace tacit
