// One HTML page about a run, with no script and no reference to another file.
#pragma once

#include <filesystem>
#include <string>

#include "commands/report/findings.h"
#include "io/outputs.h"

namespace tacit {

inline std::filesystem::path report_in(const std::filesystem::path& run) { return run / "report.html"; }

Output report_file(const std::filesystem::path& path);

struct ReportPage {
  std::string html;
  std::string verdict;  // That it leads with, by name. Empty if there is none.
};
// The session has one rank. Throws InputError.
ReportPage report_page(const Session& session, const ReportRequest& request);

}  // namespace tacit
