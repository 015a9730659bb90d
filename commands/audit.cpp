#include "commands/audit.h"

#include <fmt/ranges.h>

#include <set>
#include <unordered_set>

#include "commands/curating.h"
#include "commands/report/audit_page.h"
#include "commands/report/html.h"
#include "dist/together.h"
#include "evaluate/open_images.h"
#include "io/csv.h"
#include "io/outputs.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view audit_columns =
    "path,split,label,findings,duplicate_group,keep,suggested,label_score,outlier_score,cluster,nearest,similarity\n";

struct AuditedSets {
  void add(const DatasetPtr& set, std::string_view split) {
    if (!set) return;
    sets.push_back(set);
    splits.insert(splits.end(), set->size(), split);
  }

  std::vector<DatasetPtr> sets;
  std::vector<std::string_view> splits;  // For each image.
};

AuditedSets open_audited(Settings& settings, Communicator& world, Observer& observer) {
  const Splits data = open_images_or_features(settings.path("data"), "DATA", settings, world, observer);
  AuditedSets all;
  all.add(data.train, "train");
  all.add(data.val, "val");
  all.add(data.rest, "other");
  if (!settings.given("val")) return all;
  const Splits more = open_images_or_features(settings.path("val"), "--val", settings, world, observer);
  std::unordered_set<std::string> known;
  const auto place_of = [here = fs::current_path()](const Dataset& set, int64_t index) {
    return (here / set.name(index)).lexically_normal().string();
  };
  for (const DatasetPtr& set : all.sets) {
    for (int64_t index = 0; index < set->size(); ++index) known.insert(place_of(*set, index));
  }
  const DatasetPtr val = more.val ? more.val : more.train;
  if (std::ranges::all_of(indices_between(0, val->size()),
                          [&](int64_t i) { return known.contains(place_of(*val, i)); })) {
    throw Shared<InputError>("the images of --val are all among those of DATA. Leave it out, or name them apart.");
  }
  all.add(val, "val");
  all.add(more.rest, "other");
  if (more.val) observer.note(fmt::format("left out the {} training image(s) of --val", more.train->size()));
  return all;
}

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

// For each row, the number from 1 of the list that it is in, or 0.
std::vector<int64_t> numbers_of(const std::vector<std::vector<int64_t>>& lists, int64_t rows) {
  std::vector<int64_t> numbers(rows);
  for (int64_t list = 0; list < std::ssize(lists); ++list) {
    for (const int64_t row : lists[list]) numbers[row] = list + 1;
  }
  return numbers;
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

AuditResult result_of_audit(const AuditFindings& found) {
  const Audit& audit = found.audit;
  const auto names_of = [&](const std::vector<int64_t>& rows) {
    std::vector<std::string> names(rows.size());
    std::ranges::transform(rows, names.begin(), [&](int64_t row) { return audit.name(row); });
    return names;
  };
  AuditResult result{.images = audit.rows(), .skipped = audit.images->size() - audit.rows()};
  std::ranges::transform(audit.duplicates.groups, std::back_inserter(result.near_duplicates), names_of);
  for (const auto& [train, val] : found.leaks) result.leaks.push_back({audit.name(train), audit.name(val)});
  for (const int64_t row : audit.doubtful) {
    const LabelDoubt doubt = audit.doubts[row];
    result.label_errors.push_back({audit.name(row), audit.class_name(audit.labels[row]),
                                   audit.class_name(doubt.suggested), six_decimals(doubt.score), doubt.flagged()});
  }
  for (const int64_t row : audit.odd) {
    const auto [score, flagged] = audit.oddness[row];
    result.outliers.push_back({audit.name(row), six_decimals(score), flagged, audit.looks.is_blank(row)});
  }
  std::ranges::transform(audit.clusters, std::back_inserter(result.clusters), names_of);
  result.neighbour_recall = six_decimals(audit.duplicates.recall.value_or(1));
  return result;
}

// What the audit could not do as it would on other data.
std::vector<std::string> limits_of(const Audit& audit) {
  std::vector<std::string> limits;
  const std::vector<int64_t> sizes = class_sizes(audit.labels, audit.images->classes().size());
  if (std::ssize(sizes) - std::ranges::count(sizes, 0) < 2) {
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

// --out names either file, or a folder for both.
fs::path audit_page_at(const fs::path& out) {
  if (out.extension() == ".html" || out.extension() == ".csv") return fs::path(out).replace_extension(".html");
  return make_output_folder("--out", out) / "audit.html";
}

}  // namespace

Command audit_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"audit", "Find near-duplicates, leaks, wrong labels and outliers among images",
          "  tacit audit photos/\n"
          "  tacit audit train/ --val val/ --load runs/v2 --out reports/audit.html\n"
          "  tacit audit features.npy --json",
          curating_settings({{.name = "data",
                              .type = path,
                              .role = launch,
                              .help = "The images, or their features in a .npy file",
                              .positional = true},
                             {"val", path, launch, "Validation images that lie elsewhere, to look for leaks in"},
                             {"out", path, launch, "The page, with a .csv file beside it, or a folder (audit.html)"}}),
          true};
}

AuditResult run_audit(Settings& settings, Communicator& world, Observer& observer) {
  const fs::path data = settings.path("data"), val = settings.path("val");
  const AuditedSets audited = open_audited(settings, world, observer);
  fs::path page, table;
  std::optional<Outputs> files;
  together(world, [&] {
    if (world.ranks().rank != 0 || !settings.given("out")) return;
    page = audit_page_at(settings.path("out"));
    table = fs::path(page).replace_extension(".csv");
    files.emplace("--out",
                  std::vector{html::page_file(page, "audit"), {table, file_starts_with(std::string(audit_columns))}},
                  std::vector{data, val});
  });
  Embeddings embedded = embed_on_all_ranks({audited.sets}, curating_weights({data, val}, settings, world, observer),
                                           settings, world, observer);
  if (world.ranks().rank != 0) return {};

  const LoneSession lone(settings, observer);
  const Audit audit(lone.session, concatenate(audited.sets), std::move(embedded.features[0]), embedded.pixels,
                    lone.threads);
  const AuditFindings found{audit, audited.splits, spare_copies(audit), leaks_in(audit, audited.splits),
                            limits_of(audit)};
  for (const auto& [name, count, detail] : found.summary()) {
    observer.note(fmt::format("{:<16}{:>9}  {}", name, html::grouped(count), detail));
  }
  for (const std::string& limit : found.limits) observer.note(limit);

  AuditResult result = result_of_audit(found);
  if (!files) return result;
  (*files)[0].write(audit_page(found, data.string(), table.filename().string(), embedded.pixels));
  (*files)[1].write(audit_table(found));
  files->commit();
  observer.note(fmt::format("the pictures are in {}, and a row for each image in {}", page.string(), table.string()));
  result.page = page;
  result.table = table;
  return result;
}

}  // namespace tacit
