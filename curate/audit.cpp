#include "curate/audit.h"

#include <cmath>

#include "evaluate/k_means.h"
#include "evaluate/row_arithmetic.h"

namespace tacit {
namespace {

constexpr int64_t fewest_ranked = 24, most_clusters = 40;

std::vector<int64_t> worst_of(std::vector<int64_t> rows, int64_t images, const auto& score, const auto& is_flagged) {
  std::ranges::stable_sort(rows, std::greater(), score);
  const int64_t ranked = std::max({fewest_ranked, ceil_div(images, 10), std::ranges::count_if(rows, is_flagged)});
  rows.resize(std::min(ranked, std::ssize(rows)));
  return rows;
}

std::vector<std::vector<int64_t>> clusters_of(const Session& session, const Features& rows) {
  const int64_t count = std::clamp<int64_t>(std::llround(std::sqrt(rows.rows() / 2)), 1, most_clusters);
  const std::vector<Neighbour> centres = k_means(session, rows, {.clusters = count, .attempts = 2});
  std::vector<std::vector<int64_t>> clusters(count);
  for (int64_t row = 0; row < rows.rows(); ++row) clusters[centres[row].index].push_back(row);
  std::erase(clusters, std::vector<int64_t>());
  for (std::vector<int64_t>& members : clusters) {
    std::ranges::stable_sort(members, std::greater(), [&](int64_t row) { return centres[row].similarity; });
  }
  std::ranges::stable_sort(clusters, std::greater(),
                           [](const std::vector<int64_t>& members) { return members.size(); });
  return clusters;
}

}  // namespace

Audit::Audit(const Session& session, DatasetPtr images, Features features, const PixelFormat& pixels, int threads)
    : images(std::move(images)),
      indices(features.number_rows()),
      looks(look_at(*this->images, indices, pixels, threads, session.observer)) {
  for (const int64_t index : indices) labels.push_back(this->images->label(index));
  scale_to_unit_length(features);
  NeighbourGraph graph = neighbour_graph(session, features, curating_neighbours, threads);
  recall = graph.recall;
  for (const std::vector<Neighbour>& list : graph.lists) nearest.push_back(list.empty() ? Neighbour{0, -1} : list[0]);

  duplicates = find_duplicates(graph.lists, looks, threads, session.observer);
  const NeighbourLists others = without_copies(std::move(graph.lists), duplicates);

  doubts = doubt_labels(session, features, others, labels, std::ssize(this->images->classes()));
  std::vector<int64_t> judged = features.indices;
  std::erase_if(judged, [&](int64_t row) { return doubts[row].suggested < 0; });
  doubtful = worst_of(
      std::move(judged), this->images->size(), [&](int64_t row) { return doubts[row].score; },
      [&](int64_t row) { return doubts[row].flagged(); });

  oddness = find_outliers(others, looks);
  odd = worst_of(
      features.indices, this->images->size(), [&](int64_t row) { return oddness[row].score; },
      [&](int64_t row) { return oddness[row].flagged; });

  clusters = clusters_of(session, features);
}

}  // namespace tacit
