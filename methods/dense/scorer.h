// What `tacit eval`, the verdict and the report make of a dense run.
#pragma once

#include <filesystem>
#include <string>

#include "methods/method.h"

namespace tacit {

Scorer dense_scorer(Evaluation& evaluation, const Checkpoint& first);

Explanation explain_error(const HealthCheck& check, const std::string& metric);

ReportPictures dense_pictures(const Session& session, const Checkpoint& run, const SettingTexts& recorded,
                              const std::filesystem::path& pairs);

}  // namespace tacit
