#include "tools/cli/json_output.h"

#include <fmt/core.h>

#include <variant>

namespace tacit::cli {
namespace {

double shown(double value, const Score& score) { return score.percent ? two_decimals(value) : value; }

// A member for each score, and for its parts an object called "<name>_by_class".
Json with_scores(Json json, const Scores& scores) {
  for (const Score& score : scores) json[score.name] = shown(score.value, score);
  for (const Score& score : scores) {
    Json parts;
    for (const auto& [name, value] : score.parts) parts[name] = shown(value, score);
    if (!parts.empty()) json[score.name + "_by_class"] = std::move(parts);
  }
  return json;
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of_training(const TrainingResult& result, const Json& more) {
  Json json{{"step", result.step},
            {"loss", result.loss},
            {"images_per_s", two_decimals(result.images_per_s)},
            {"checkpoint", or_null(result.checkpoint)}};
  if (!result.verdict.empty()) json["verdict"] = result.verdict;
  for (const auto& detail : result.details)
    std::visit([&](const auto& value) { json[detail.first] = value; }, detail.second);
  json.update(more);
  for (const Score& score : result.untrained_scores) json[score.name + "_untrained"] = shown(score.value, score);
  return with_scores(std::move(json), result.scores);
}

Json split_json(const SplitReport& split) {
  const auto sides = [](ImageSize size) { return Json::array({size.height, size.width}); };
  return {{"usable", split.usable},         {"class_counts", split.class_counts},
          {"unlabelled", split.unlabelled}, {"smallest", sides(split.smallest)},
          {"median", sides(split.median)},  {"largest", sides(split.largest)}};
}

}  // namespace

void print_json(const Json& json) { fmt::print("{}\n", json_text(json)); }

Json json_of(const TrainingResult& result) {
  return result.evaluation ? json_of(*result.evaluation) : json_of_training(result, Json::object());
}

Json json_of(const AutomaticResult& result) {
  Json more = Json::object();
  if (result.signal == 0) more = {{"report", result.report.string()}, {"embeddings", result.embeddings.string()}};
  more.update({{"method", result.method}, {"start", result.start}, {"kept", result.kept}});
  return json_of_training(result, more);
}

// The first set's scores stand at the top, under the names that training gives them.
Json json_of(const EvaluationResult& result) {
  Json json{{"step", result.step}, {"images", result.sets.front().count}};
  if (result.watched) json["finished"] = result.watched->finished;
  json = with_scores(std::move(json), result.sets.front().scores);
  for (const SetScores& set : result.sets) json["sets"][set.name] = with_scores({{"images", set.count}}, set.scores);
  if (result.watched) json.update({{"scored", result.watched->scored}, {"skipped", result.watched->skipped}});
  return json;
}

Json json_of(const KnnResult& result) {
  return with_scores({{"images", result.images}, {"k", result.k}}, result.scores);
}

Json json_of(const EmbedResult& result) {
  return {{"rows", result.shape.front()},
          {"features", result.shape.back()},
          {"shape", result.shape},
          {"skipped", result.unreadable},
          {"out", result.out.string()}};
}

Json json_of(const PredictResult& result) {
  Json json{{"rows", result.rows.size()}, {"skipped", result.skipped}};
  if (!result.out.empty()) {
    json["out"] = result.out.string();
    return json;
  }
  for (size_t i = 0; i < result.rows.size(); ++i) {
    const auto& [path, name, confidence] = result.rows[i];
    Json row{{"path", path}, {"class", name}, {"confidence", confidence}};
    for (size_t c = 0; c < result.classes.size(); ++c)
      row["probabilities"][result.classes[c]] = result.probabilities[i][c];
    json["predictions"].push_back(std::move(row));
  }
  return json;
}

Json json_of(const SearchResult& result) {
  Json neighbours = Json::array();
  for (const auto& [query, path, similarity] : result.rows) {
    neighbours.push_back({{"query", query}, {"path", path}, {"similarity", similarity}});
  }
  return {{"neighbours", neighbours}};
}

Json json_of(const AuditResult& result) {
  Json leaks = Json::array(), label_errors = Json::array(), outliers = Json::array();
  for (const auto& [train, val] : result.leaks) leaks.push_back({{"train", train}, {"val", val}});
  for (const auto& [path, label, suggested, score, flagged] : result.label_errors) {
    label_errors.push_back(
        {{"path", path}, {"label", label}, {"suggested", suggested}, {"score", score}, {"flagged", flagged}});
  }
  for (const auto& [path, score, flagged, blank] : result.outliers) {
    outliers.push_back({{"path", path}, {"score", score}, {"flagged", flagged}, {"blank", blank}});
  }
  return {{"images", result.images},
          {"skipped", result.skipped},
          {"near_duplicates", result.near_duplicates},
          {"leaks", leaks},
          {"label_errors", label_errors},
          {"outliers", outliers},
          {"clusters", result.clusters},
          {"neighbour_recall", result.neighbour_recall},
          {"page", result.page.string()},
          {"table", result.table.string()}};
}

Json json_of(const SelectResult& result) {
  return {{"paths", result.paths}, {"copies", std::vector<std::string>(result.copies.begin(), result.copies.end())}};
}

Json json_of(const MatchResult& result) {
  Json json{{"flow", result.flow_file.string()}, {"picture", result.picture_file.string()}};
  if (!result.kept_file.empty()) json["kept"] = result.kept_file.string();
  return json;
}

Json json_of(const SynthResult& result) { return {{"pairs", result.pairs}, {"list", result.list.string()}}; }

Json json_of(const ExportResult& result) {
  return {{"format", result.format},
          {"features", result.features},
          {"out", result.out.string()},
          {"outputs", result.outputs}};
}

Json json_of(const ReportResult& result) {
  return {{"report", result.path.string()}, {"verdict", or_null(result.verdict)}};
}

Json json_of(const CheckResult& result) {
  Json skipped = Json::array(), overlap = Json::array();
  for (const auto& [name, reason] : result.skipped) skipped.push_back({{"path", name}, {"reason", reason}});
  for (const auto& [train, val] : result.overlap) overlap.push_back({{"train", train}, {"val", val}});
  return {{"usable", result.train.usable + result.val.usable},
          {"skipped", skipped},
          {"classes", result.classes},
          {"train", split_json(result.train)},
          {"val", result.has_val ? split_json(result.val) : Json()},
          {"duplicates", result.duplicates},
          {"overlap", overlap},
          {"notes", result.notes}};
}

}  // namespace tacit::cli
