// One HTML page of an audit's galleries, with no script and no reference to another file.
#pragma once

#include "commands/report/audit_findings.h"

namespace tacit {

// `data` and `table` are the names of the images, and of the CSV file that lists them all.
std::string audit_page(const AuditFindings& found, const std::string& data, const std::string& table,
                       const PixelFormat& pixels);

}  // namespace tacit
