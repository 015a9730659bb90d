#include "commands/report/audit_table.h"

#include <fmt/ranges.h>

#include "io/csv.h"

namespace tacit {
namespace {

constexpr std::string_view audit_columns =
    "path,split,label,findings,duplicate_group,keep,suggested,label_score,outlier_score,cluster,nearest,similarity\n";

// For each row, the number from 1 of the list that it is in, or 0.
std::vector<int64_t> numbers_of(const std::vector<std::vector<int64_t>>& lists, int64_t rows) {
  std::vector<int64_t> numbers(rows);
  for (int64_t list = 0; list < std::ssize(lists); ++list) {
    for (const int64_t row : lists[list]) numbers[row] = list + 1;
  }
  return numbers;
}

}  // namespace

Output audit_table_file(const std::filesystem::path& path) {
  return {path, file_starts_with(std::string(audit_columns))};
}

std::string audit_table(const AuditFindings& found) {
  const Audit& audit = found.audit;
  const std::vector group = numbers_of(audit.duplicates.groups, audit.rows()),
                    cluster = numbers_of(audit.clusters, audit.rows());
  std::vector<bool> leaks(audit.rows());
  for (const auto& [train, val] : found.leaks) leaks[val] = true;

  std::string text(audit_columns);
  for (int64_t index = 0, row = 0; index < audit.images->size(); ++index) {
    text += fmt::format("{},{},{},", csv_path(audit.images->name(index)), found.splits[index],
                        csv_text(audit.class_name(audit.images->label(index))));
    if (row == audit.rows() || audit.indices[row] != index) {
      text += "unreadable,,,,,,,,\n";
      continue;
    }
    const LabelDoubt doubt = audit.doubts[row];
    const auto [cosine, nearest] = audit.duplicates.nearest[row];
    std::vector<std::string_view> findings;
    for (const auto& [holds, word] : {std::pair(group[row] > 0, "duplicate"),
                                      {leaks[row], "leak"},
                                      {doubt.flagged(), "label"},
                                      {audit.oddness[row].flagged, "outlier"},
                                      {audit.looks.is_blank(row), "blank"}}) {
      if (holds) findings.emplace_back(word);
    }
    text += fmt::format(
        "{},{},{},{:.6f},{},{}\n", fmt::join(findings, " "),
        fmt::format("{},{}", group[row] > 0 ? std::to_string(group[row]) : "", found.spare[row] ? "no" : "yes"),
        doubt.suggested >= 0 ? fmt::format("{},{:.6f}", csv_text(audit.class_name(doubt.suggested)), doubt.score) : ",",
        audit.oddness[row].score, cluster[row],
        nearest >= 0 ? fmt::format("{},{:.6f}", csv_path(audit.name(nearest)), std::min(cosine, 1.F)) : ",");
    ++row;
  }
  return text;
}

}  // namespace tacit
