// What `tacit check` found, in words.
#pragma once

#include "commands/check.h"

namespace tacit::cli {

// To standard error.
void print_findings(const CheckResult& found);

}  // namespace tacit::cli
