#include "commands/audit.h"

#include <fmt/core.h>

#include <unordered_set>

#include "commands/curating.h"
#include "commands/report/audit_page.h"
#include "commands/report/audit_table.h"
#include "commands/report/html.h"
#include "dist/together.h"
#include "evaluate/feature_file.h"
#include "evaluate/open_images.h"
#include "io/outputs.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

struct AuditedSets {
  void add(const DatasetPtr& set, std::string_view split) {
    if (!set) return;
    sets.push_back(set);
    splits.insert(splits.end(), set->size(), split);
  }

  std::vector<DatasetPtr> sets;
  std::vector<std::string_view> splits;  // For each image.
};

bool lies_within(const Dataset& part, const Dataset& whole) {
  const auto place_of = [here = fs::current_path()](const std::string& name) {
    return (here / name).lexically_normal().string();
  };
  std::unordered_set<std::string> outside;
  for (int64_t index = 0; index < part.size(); ++index) outside.insert(place_of(part.name(index)));
  for (int64_t index = 0; index < whole.size(); ++index) outside.erase(place_of(whole.name(index)));
  return outside.empty();
}

AuditedSets open_audited(Settings& settings, Communicator& world, Observer& observer) {
  const Splits data = open_images_or_features(settings.path("data"), "DATA", settings, world, observer);
  AuditedSets all;
  all.add(data.train, "train");
  all.add(data.val, "val");
  all.add(data.rest, "other");
  if (!settings.given("val")) return all;
  const Splits more = open_images_or_features(settings.path("val"), "--val", settings, world, observer);
  const DatasetPtr val = more.val ? more.val : more.train;
  if (as_feature_file(val) == nullptr && lies_within(*val, *concatenate(all.sets))) {
    throw Shared<InputError>("the images of --val are all among those of DATA. Leave it out, or name them apart.");
  }
  all.add(val, "val");
  all.add(more.rest, "other");
  if (more.val) observer.note(fmt::format("left out the {} training image(s) of --val", more.train->size()));
  return all;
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

// --out names either file, or a folder for both.
fs::path audit_page_at(const fs::path& out) {
  const bool names_file = out.extension() == ".html" || out.extension() == ".csv";
  fs::path page = names_file ? fs::path(out).replace_extension(".html") : out / "audit.html";
  if (page.has_parent_path()) make_output_folder("--out", page.parent_path());
  return page;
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
    files.emplace("--out", std::vector{html::page_file(page, "audit"), audit_table_file(table)},
                  std::vector{data, val});
  });
  Embeddings embedded = embed_on_all_ranks({audited.sets}, curating_weights({data, val}, settings, world, observer),
                                           settings, world, observer);
  if (world.ranks().rank != 0) return {};

  const LoneSession lone(settings, observer);
  const Audit audit(lone.session, concatenate(audited.sets), std::move(embedded.features[0]), embedded.pixels,
                    lone.threads);
  const AuditFindings found(audit, audited.splits);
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
