#include <fmt/core.h>

#include <array>

#include "api/custom_method.h"
#include "api/host.h"
#include "commands/audit.h"
#include "commands/check.h"
#include "commands/embed.h"
#include "commands/eval.h"
#include "commands/export.h"
#include "commands/knn.h"
#include "commands/match.h"
#include "commands/predict.h"
#include "commands/report.h"
#include "commands/search.h"
#include "commands/select.h"
#include "commands/synth.h"
#include "tacit/commands.h"

namespace tacit::v2 {
namespace {

SetScores scores_of(int64_t images, const Scores& scores) { return {images, metrics_of(scores), parts_of(scores)}; }

Predictions predict_listed(const std::vector<ListedImage>& images, const Settings& settings, const Context& context) {
  PredictResult result =
      call_command(predict_command(), settings, context, [&](auto&... how) { return run_predict(how..., images); });
  Predictions predictions{
      .skipped = result.skipped, .classes = result.classes, .probabilities = std::move(result.probabilities)};
  for (const auto& [path, name, confidence] : result.rows) predictions.rows.push_back({path, name, confidence});
  return predictions;
}

std::vector<Neighbour> search_listed(const std::vector<ListedImage>& queries, const Settings& settings,
                                     const Context& context) {
  const SearchResult result =
      call_command(search_command(), settings, context, [&](auto&... how) { return run_search(how..., queries); });
  std::vector<Neighbour> neighbours;
  neighbours.reserve(result.rows.size());
  for (const auto& [query, path, similarity] : result.rows) neighbours.push_back({query, path, similarity});
  return neighbours;
}

Report report_with(const std::optional<tacit::Method>& method, const Settings& settings, const Context& context) {
  const auto [path, verdict] =
      call_command(report_command(), settings, context, [&](auto&... how) { return run_report(how..., method); });
  return {path, verdict};
}

DataCheck::Split split_of(const SplitReport& split) {
  const auto sides = [](ImageSize size) { return std::array{size.height, size.width}; };
  return {split.usable,          split.unlabelled,    split.class_counts,
          sides(split.smallest), sides(split.median), sides(split.largest)};
}

Matches match_pixels(const std::optional<BareImage>& source, const std::optional<BareImage>& target,
                     const Settings& settings, const Context& context) {
  const auto [flow, picture, flow_file, picture_file, kept, kept_file] =
      call_command(match_command(), settings, context, [&](auto&... how) { return run_match(how..., source, target); });
  if (context.world.rank() != 0) return {};
  const auto side = [](const Array& map, size_t axis) { return static_cast<int>(map.shape[axis]); };
  return {side(flow, 0),    side(flow, 1),    flow.values<float>(),
          side(picture, 0), side(picture, 1), picture.values<uint8_t>(),
          flow_file,        picture_file,     kept.values<uint8_t>()};
}

}  // namespace

Predictions predict(const Settings& settings, const Context& context) { return predict_listed({}, settings, context); }

Predictions predict_images(const ImageList& images, const Settings& settings, const Context& context) {
  return predict_listed(listed_images(images, "images"), settings, context);
}

std::vector<Neighbour> search(const Settings& settings, const Context& context) {
  return search_listed({}, settings, context);
}

std::vector<Neighbour> search_images(const ImageList& queries, const Settings& settings, const Context& context) {
  return search_listed(listed_images(queries, "queries"), settings, context);
}

Audit audit(const Settings& settings, const Context& context) {
  AuditResult result = call_command(audit_command(), settings, context, run_audit);
  Audit found{.images = result.images,
              .skipped = result.skipped,
              .near_duplicates = std::move(result.near_duplicates),
              .clusters = std::move(result.clusters),
              .neighbour_recall = result.neighbour_recall,
              .page = result.page,
              .table = result.table};
  for (const auto& [train, val] : result.leaks) found.leaks.push_back({train, val});
  for (const auto& [path, label, suggested, score, flagged] : result.label_errors) {
    found.label_errors.push_back({path, label, suggested, score, flagged});
  }
  for (const auto& [path, score, flagged, blank] : result.outliers)
    found.outliers.push_back({path, score, flagged, blank});
  return found;
}

Selection select(const Settings& settings, const Context& context) {
  const auto [paths, copies] = call_command(select_command(), settings, context, run_select);
  return {paths, copies};
}

KnnScores knn(const Settings& settings, const Context& context) {
  const KnnResult result = call_command(knn_command(), settings, context, run_knn);
  return {scores_of(result.images, result.scores), result.k};
}

Evaluation evaluate(const Settings& settings, const Context& context) {
  const EvaluationResult result = call_command(eval_command(), settings, context, run_eval);
  const auto [finished, scored, skipped] = result.watched.value_or(EvaluationResult::Watched());
  Evaluation evaluation{
      scores_of(result.sets.front().count, result.sets.front().scores), result.step, {}, finished, scored, skipped};
  for (const auto& [name, count, scores] : result.sets) evaluation.sets[name] = scores_of(count, scores);
  return evaluation;
}

Embedded embed(const Settings& settings, const Context& context) {
  const EmbedResult result = call_command(embed_command(), settings, context, run_embed);
  return {result.shape.front(), result.shape.back(), result.unreadable, result.out};
}

Exported export_model(const Settings& settings, const Context& context) {
  const auto [format, features, out, outputs] = call_command(export_command(), settings, context, run_export);
  return {format, features, out, outputs};
}

Report report(const Settings& settings, const Context& context) { return report_with({}, settings, context); }

Report report(const Method& method, const Settings& settings, const Context& context) {
  return report_with(whole_method(method), settings, context);
}

DataCheck check(const Settings& settings, const Context& context) {
  const CheckResult result = call_command(check_command(), settings, context, run_check);
  DataCheck found{.classes = result.classes,
                  .train = split_of(result.train),
                  .duplicates = result.duplicates,
                  .notes = result.notes};
  if (result.has_val) found.val = split_of(result.val);
  for (const auto& [path, reason] : result.skipped) found.skipped.push_back({path, reason});
  for (const auto& [train, val] : result.overlap) found.overlap.push_back({train, val});
  return found;
}

Matches match(const Settings& settings, const Context& context) { return match_pixels({}, {}, settings, context); }

Matches match_images(const ImageList& pair, const Settings& settings, const Context& context) {
  const std::vector<ListedImage> listed = listed_images(pair, "pair");
  require_argument(listed.size() == 2, "pair", fmt::format("must hold two images, and has {}", listed.size()));
  Settings with_files = settings;
  const auto pixels_of = [&](const ListedImage& image, const std::string& side) -> std::optional<BareImage> {
    require_argument(!settings.contains(side), side, "is not a setting here: the pair comes first");
    if (const auto* pixels = std::get_if<BareImage>(&image)) return *pixels;
    with_files[side] = std::get<std::filesystem::path>(image);
    return std::nullopt;
  };
  const auto source = pixels_of(listed[0], "source"), target = pixels_of(listed[1], "target");
  return match_pixels(source, target, with_files, context);
}

Synthesised synth(const Settings& settings, const Context& context) {
  const auto [pairs, list] = call_command(synth_command(), settings, context, run_synth);
  return {pairs, list};
}

}  // namespace tacit::v2
