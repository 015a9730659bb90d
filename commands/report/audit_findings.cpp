#include "commands/report/audit_findings.h"

#include <fmt/core.h>

#include <set>

#include "commands/report/html.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// Each held-out image of a group, with the group's best training image.
std::vector<std::pair<int64_t, int64_t>> leaks_in(const Audit& audit, const std::vector<std::string_view>& splits) {
  const auto trains = [&](int64_t row) { return splits[audit.indices[row]] == "train"; };
  std::vector<std::pair<int64_t, int64_t>> leaks;
  for (const std::vector<int64_t>& group : audit.duplicates.groups) {
    const auto source = std::ranges::find_if(group, trains);
    for (const int64_t row : group) {
      if (source != group.end() && !trains(row)) leaks.emplace_back(*source, row);
    }
  }
  return leaks;
}

// By row: the copies that could go. One of each label stays, as only a person can say which is right. So does a file
// that is listed again.
std::vector<bool> spare_copies(const Audit& audit) {
  const auto entry_of = [&](int64_t row) {
    std::error_code no_folder;
    const fs::path path = fs::absolute(audit.name(row), no_folder);
    return fs::weakly_canonical(path.parent_path(), no_folder) / path.filename();
  };
  std::vector<bool> spare(audit.rows());
  for (const std::vector<int64_t>& group : audit.duplicates.groups) {
    std::set<int> labels;
    std::set<fs::path> kept;
    for (const int64_t row : group) {
      if (row == group.front() || (audit.labels[row] >= 0 && !labels.contains(audit.labels[row])))
        kept.insert(entry_of(row));
      labels.insert(audit.labels[row]);
    }
    for (const int64_t row : group) spare[row] = !kept.contains(entry_of(row));
  }
  return spare;
}

// What the audit could not do as it would on other data.
std::vector<std::string> limits_of(const Audit& audit) {
  std::vector<std::string> limits;
  const std::vector<int64_t> sizes = class_sizes(audit.labels, audit.images->classes().size());
  if (classes_present(sizes) < 2) {
    limits.emplace_back("No label is checked, as the images are not in two classes or more.");
  } else if (const auto lone = std::ranges::find(sizes, 1); lone != sizes.end()) {
    limits.push_back(
        fmt::format("A class of one image has nothing to check its label against. {} such: the first is {}.",
                    html::counted(std::ranges::count(sizes, 1), "class is", "classes are"),
                    audit.class_name(static_cast<int>(lone - sizes.begin()))));
  }
  if (const int64_t unseen = std::ranges::count_if(indices_between(0, audit.rows()),
                                                   [&](int64_t row) { return audit.looks[row] == nullptr; });
      unseen > 0) {
    limits.push_back(
        fmt::format("The pixels of {} are not at hand. Features alone find only close copies, and no blanks.",
                    html::counted(unseen, "image")));
  }
  if (audit.duplicates.recall) {
    limits.push_back(fmt::format("The neighbours are approximate: a sample has {:.1f}% of its true ones.",
                                 100 * *audit.duplicates.recall));
  }
  if (const int64_t skipped = audit.images->size() - audit.rows(); skipped > 0) {
    limits.push_back(fmt::format("{} cannot be read. The table names them.", html::counted(skipped, "image")));
  }
  return limits;
}

}  // namespace

AuditFindings::AuditFindings(const Audit& audit, const std::vector<std::string_view>& splits)
    : audit(audit),
      splits(splits),
      spare(spare_copies(audit)),
      leaks(leaks_in(audit, splits)),
      limits(limits_of(audit)) {}

std::vector<AuditFindings::Count> AuditFindings::summary() const {
  int64_t blanks = 0;
  for (int64_t row = 0; row < audit.rows(); ++row) blanks += audit.looks.is_blank(row) ? 1 : 0;
  const int64_t judged = std::ranges::count_if(audit.doubts, [](LabelDoubt doubt) { return doubt.suggested >= 0; });
  const int64_t held_out = std::ssize(splits) - std::ranges::count(splits, "train");
  return {
      {"images", audit.rows(), "in " + html::counted(std::ssize(audit.clusters), "cluster")},
      {"spare copies", std::count(spare.begin(), spare.end(), true),
       "in " + html::counted(std::ssize(audit.duplicates.groups), "group")},
      {"leaks", std::ssize(leaks), "of " + html::counted(held_out, "held-out image")},
      {"doubtful labels", std::ranges::count_if(audit.doubts, &LabelDoubt::flagged),
       fmt::format("of {} checked", html::grouped(judged))},
      {"outliers", std::ranges::count_if(audit.oddness, &Oddness::flagged), "with " + html::counted(blanks, "blank")}};
}

}  // namespace tacit
