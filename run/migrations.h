// All that is known of how earlier releases wrote a run folder. Other code calls it, and knows no such detail.
//
// tests/run/ holds a folder of each method from each of those releases.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "run/checkpoint.h"

namespace tacit::first_format {

// The checkpoint has no description of its model. This works one out from its settings and tensors.
void upgrade(Checkpoint& checkpoint);

// Adds the settings that were recorded only where they differed from their defaults.
void upgrade(const std::string& method, SettingTexts& settings);

// A default folder is named after its run's settings. These are what the same run may have recorded then, the
// likeliest first: such a default was recorded if the command gave it.
std::vector<SettingTexts> as_recorded(const std::string& method, const Settings& settings);

// The other ways in which a command would have been resolved then, and so would have named its default folder: there
// was no --adapt, and PAWS had a shard for each rank. Starting weights and deep images have new defaults.
std::vector<Settings> as_resolved(const Settings& settings, int ranks, bool has_new_defaults);

// Deep images spanned all that their files could hold, which a run did not record.
void keep_full_range(bool has_deep_images, Settings& settings);

// Imported weights brought no preprocessing, but that of their stem. This puts it in place of what came from `start`.
void forget_preprocessing_of(const ModelSpec& start, Settings& settings);

// A row of health.csv had only its first eight cells.
void upgrade_health_row(std::vector<std::string_view>& cells);

// There was no scored-on.json, and this file says what the run was scored on.
std::filesystem::path scoring_record(const std::filesystem::path& run);

}  // namespace tacit::first_format
