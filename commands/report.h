#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "commands/command.h"
#include "commands/report/page.h"
#include "methods/method.h"

namespace tacit {

Command report_command();

struct ReportResult {
  std::filesystem::path path;
  std::string verdict;  // By name; empty if there is none.
};
// `method` is for a run of one that a program defines for itself, whose views only that program knows.
ReportResult run_report(Settings& settings, Communicator& world, Observer& observer,
                        const std::optional<Method>& method = {});

// The part of it that `tacit train` ends with. Its work is small and bounded, so one rank calls it alone.
ReportResult report_on(const ReportRequest& request, const std::filesystem::path& out, Settings settings,
                       Observer& observer);

}  // namespace tacit
