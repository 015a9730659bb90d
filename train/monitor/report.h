// One HTML page about a run, with no script and no reference to another file.
#pragma once

#include <optional>

#include "train/monitor/verdict.h"
#include "train/storage/outputs.h"

namespace tacit {

inline std::filesystem::path report_in(const std::filesystem::path& run) { return run / "report.html"; }

Output report_file(const std::filesystem::path& path);

// Shows the newest checkpoint of `run` on a sample of `data`, or if that is empty of the run's own images. Without
// those it leaves out the pictures, and says so. The session has one rank. Returns the reading that the page leads
// with. A dense run is shown on `pairs`, or on its own. Throws InputError.
std::optional<Reading> write_report(const Session& session, const std::filesystem::path& run, const Splits& data,
                                    Outputs& out, const std::filesystem::path& pairs = {});

}  // namespace tacit
