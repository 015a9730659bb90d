// An audit as its user is told it: which copies could go, which leak, and what could not be checked.
#pragma once

#include "curate/audit.h"

namespace tacit {

struct AuditFindings {
  // Both must outlive it.
  AuditFindings(const Audit& audit, const std::vector<std::string_view>& splits);

  struct Count {
    std::string name;
    int64_t count;
    std::string detail;
  };
  std::vector<Count> summary() const;

  const Audit& audit;
  const std::vector<std::string_view>& splits;     // For each image.
  std::vector<bool> spare;                         // By row: a copy that could go.
  std::vector<std::pair<int64_t, int64_t>> leaks;  // The rows of a training image, and of a held-out copy.
  std::vector<std::string> limits;                 // Sentences.
};

}  // namespace tacit
