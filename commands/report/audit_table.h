// An audit's CSV file, with a row for each image. docs/audit.md has its columns.
#pragma once

#include "commands/report/audit_findings.h"
#include "io/outputs.h"

namespace tacit {

Output audit_table_file(const std::filesystem::path& path);
std::string audit_table(const AuditFindings& found);

}  // namespace tacit
