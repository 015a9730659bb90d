#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands/command.h"

namespace tacit {

Command audit_command();

struct AuditResult {
  struct Leak {
    std::string train, val;
  };
  struct LabelError {
    std::string path, label, suggested;
    double score;
    bool flagged;
  };
  struct Outlier {
    std::string path;
    double score;
    bool flagged, blank;
  };

  int64_t images = 0, skipped = 0;
  std::vector<std::vector<std::string>> near_duplicates;  // In each, the best to keep comes first.
  std::vector<Leak> leaks;
  std::vector<LabelError> label_errors;  // These two have the worst first.
  std::vector<Outlier> outliers;
  std::vector<std::vector<std::string>> clusters;  // In each, the most typical comes first.
  double neighbour_recall = 1;
  std::filesystem::path page, table;  // Empty without --out.
};
AuditResult run_audit(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
