// One HTML page of an audit's galleries, with no script and no reference to another file.
#pragma once

#include "curate/audit.h"

namespace tacit {

struct AuditFindings {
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

// `data` and `table` are the names of the images, and of the CSV file that lists them all.
std::string audit_page(const AuditFindings& found, const std::string& data, const std::string& table,
                       const PixelFormat& pixels);

}  // namespace tacit
