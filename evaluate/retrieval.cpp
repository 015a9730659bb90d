#include "evaluate/retrieval.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "dist/together.h"
#include "evaluate/search.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

struct Outcome {
  int64_t strangers_ahead;  // Of the nearest match.
  double average_precision;
};

// A match's cosine, and the strangers that are at least as near.
struct Hit {
  float cosine;
  int64_t strangers_ahead;
};

// `matches` are nearest first.
Outcome outcome_of(const std::vector<Hit>& matches) {
  double precisions = 0;
  for (const Hit& match : matches) {
    const auto as_near = static_cast<double>(
        std::ranges::upper_bound(matches, match.cosine, std::greater(), &Hit::cosine) - matches.begin());
    precisions += as_near / (as_near + static_cast<double>(match.strangers_ahead));
  }
  return {matches[0].strangers_ahead, precisions / static_cast<double>(matches.size())};
}

// Each row's identity as a label of the gallery, or -1.
std::vector<int32_t> labels_in(const Dataset& gallery, const IdentifiedFeatures& set) {
  std::unordered_map<std::string_view, int> label_of;
  for (const std::string& identity : gallery.classes()) label_of.emplace(identity, label_of.size());
  std::vector<int32_t> labels;
  for (const int64_t index : set.features.indices) {
    const auto found = label_of.find(set.images.classes()[set.images.label(index)]);
    labels.push_back(found != label_of.end() ? found->second : -1);
  }
  return labels;
}

bool is_ignored(const Dataset& queries, int64_t query, const Dataset& gallery, int64_t match) {
  const uint32_t camera = queries.identity_of(query).camera;
  if (camera != no_camera && camera == gallery.identity_of(match).camera) return true;
  return &queries == &gallery ? query == match : queries.name(query) == gallery.name(match);
}

Features share_of(const Features& all, Ranks ranks) {
  const int64_t begin = all.rows() * ranks.rank / ranks.count, end = all.rows() * (ranks.rank + 1) / ranks.count;
  return {all.width,
          {all.values.begin() + begin * all.width, all.values.begin() + end * all.width},
          {all.indices.begin() + begin, all.indices.begin() + end}};
}

// Only the matches' places count, so the device lists each query's own identity, and counts the strangers between.
std::vector<Outcome> rank_gallery(const Session& session, const IdentifiedFeatures& queries,
                                  const IdentifiedFeatures& gallery) {
  const Search::Labels labels{labels_in(gallery.images, queries), labels_in(gallery.images, gallery)};
  std::unordered_map<int32_t, int64_t> images_of;
  for (const int32_t label : labels.bank) ++images_of[label];
  int64_t k = 1;
  for (const int32_t label : labels.queries) k = std::max(k, images_of[label]);

  const DeviceRows shown(session, gallery.features), asked(session, queries.features);
  Search search(session, asked, shown, k, labels);
  std::vector<Outcome> outcomes;
  WorkMeter meter(session.observer, "ranking the gallery for queries", asked.rows());
  for (int64_t first = 0; first < asked.rows();) {
    const Search::Lists lists = search.run(first);
    for (int64_t q = 0; q < lists.queries; ++q) {
      const int64_t query = queries.features.indices[first + q];
      std::vector<Hit> matches;
      for (int64_t at = q * k, strangers = 0; at < (q + 1) * k && lists.rows[at] >= 0; ++at) {
        strangers += lists.rivals[at];
        if (is_ignored(queries.images, query, gallery.images, gallery.features.indices[lists.rows[at]])) continue;
        matches.push_back({lists.cosines[at], strangers});
      }
      if (!matches.empty()) outcomes.push_back(outcome_of(matches));
    }
    first += lists.queries;
    meter.advance(lists.queries);
  }
  return outcomes;
}

}  // namespace

Scores retrieval_scores(const Session& session, const IdentifiedFeatures& queries, const IdentifiedFeatures& gallery) {
  const Features mine = share_of(queries.features, session.world.ranks());
  const std::vector<Outcome> outcomes = gather(session.world, rank_gallery(session, {queries.images, mine}, gallery));
  if (const int64_t unmatched = queries.features.rows() - std::ssize(outcomes); unmatched > 0) {
    session.observer.note(fmt::format("{} of {} queries have no match in the gallery, and are not scored", unmatched,
                                      queries.features.rows()));
  }
  if (outcomes.empty()) return {};

  const auto percent = [&](const auto& measure) {
    double total = 0;
    for (const Outcome& outcome : outcomes) total += measure(outcome);
    return 100 * total / static_cast<double>(outcomes.size());
  };
  Scores scores;
  for (const int rank : {1, 5, 10}) {
    scores.push_back(
        {fmt::format("rank{}", rank), percent([&](const Outcome& outcome) { return outcome.strangers_ahead < rank; })});
  }
  scores.push_back({"map", percent([](const Outcome& outcome) { return outcome.average_precision; })});
  return scores;
}

}  // namespace tacit
