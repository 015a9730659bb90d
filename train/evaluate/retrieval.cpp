#include "train/evaluate/retrieval.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "dist/together.h"
#include "train/evaluate/cosines.h"
#include "train/work_meter.h"

namespace tacit {
namespace {

struct Outcome {
  int64_t strangers_ahead;  // Of the nearest match.
  double average_precision;
};

// One query's ranking. Only the matches' places count, so it keeps their cosines, and tallies strangers between them.
class Ranking {
 public:
  void add_match(float cosine) { matches_.push_back(cosine); }

  void close_matches() {
    std::ranges::sort(matches_, std::greater());
    strangers_.resize(matches_.size());
  }

  void add_stranger(float cosine) {
    if (matches_.empty() || cosine < matches_.back()) return;
    ++strangers_[std::ranges::lower_bound(matches_, cosine, std::greater()) - matches_.begin()];
  }

  bool has_match() const { return !matches_.empty(); }

  Outcome outcome() const {
    double precisions = 0, strangers = 0;
    for (size_t i = 0; i < matches_.size(); ++i) {
      strangers += static_cast<double>(strangers_[i]);
      const auto as_near =
          static_cast<double>(std::ranges::upper_bound(matches_, matches_[i], std::greater()) - matches_.begin());
      precisions += as_near / (as_near + strangers);
    }
    return {strangers_[0], precisions / static_cast<double>(matches_.size())};
  }

 private:
  std::vector<float> matches_;
  std::vector<int64_t> strangers_;  // At least as near as each match, and less near than the one before.
};

// Each query's identity as a label of the gallery, or -1.
std::vector<int> labels_in(const Dataset& gallery, const Dataset& queries) {
  std::unordered_map<std::string_view, int> label_of;
  for (const std::string& identity : gallery.classes()) label_of.emplace(identity, label_of.size());
  std::vector<int> labels(queries.size(), -1);
  for (int64_t index = 0; index < queries.size(); ++index) {
    const auto found = label_of.find(queries.classes()[queries.label(index)]);
    if (found != label_of.end()) labels[index] = found->second;
  }
  return labels;
}

bool is_ignored(const Dataset& queries, int64_t query, const Dataset& gallery, int64_t match) {
  const uint32_t camera = queries.sighting(query).camera;
  if (camera != no_camera && camera == gallery.sighting(match).camera) return true;
  return &queries == &gallery ? query == match : queries.name(query) == gallery.name(match);
}

Features share_of(const Features& all, Ranks ranks) {
  const int64_t begin = all.rows() * ranks.rank / ranks.count, end = all.rows() * (ranks.rank + 1) / ranks.count;
  return {all.width,
          {all.values.begin() + begin * all.width, all.values.begin() + end * all.width},
          {all.indices.begin() + begin, all.indices.begin() + end}};
}

// Two sweeps of the same products, so that equal features give equal cosines: one finds the matches, one counts.
std::vector<Outcome> rank_gallery(const Session& session, const IdentifiedFeatures& queries,
                                  const IdentifiedFeatures& gallery) {
  const std::vector<int> wanted = labels_in(gallery.images, queries.images),
                         shown = labels_in(gallery.images, gallery.images);
  Cosines cosines(session, queries.features, gallery.features);
  std::vector<Outcome> outcomes;
  WorkMeter meter(session.observer, "ranking the gallery for queries", queries.features.rows());
  for (int64_t first = 0; first < queries.features.rows(); first += cosines.queries_from(first)) {
    const std::span asking = std::span(queries.features.indices).subspan(first);
    std::vector<Ranking> rankings(cosines.queries_from(first));
    cosines.visit(first, [&](int64_t q, const Neighbour& other) {
      if (wanted[asking[q]] != shown[other.index]) return;
      if (!is_ignored(queries.images, asking[q], gallery.images, other.index)) rankings[q].add_match(other.similarity);
    });
    for (Ranking& ranking : rankings) ranking.close_matches();
    cosines.visit(first, [&](int64_t q, const Neighbour& other) {
      if (wanted[asking[q]] != shown[other.index]) rankings[q].add_stranger(other.similarity);
    });
    for (const Ranking& ranking : rankings) {
      if (ranking.has_match()) outcomes.push_back(ranking.outcome());
    }
    meter.advance(std::ssize(rankings));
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
