#include "curate/audit.h"

#include <cmath>
#include <map>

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

// A blank image has no class, and the copies of one label are one case.
std::vector<LabelDoubt> doubt_pictures(const Session& session, const Features& rows, const Audit& audit) {
  std::vector<int> labels = audit.labels;
  std::vector<int64_t> case_of = rows.indices;
  for (const std::vector<int64_t>& group : audit.duplicates.groups) {
    std::map<int, int64_t> first_of_label;
    for (const int64_t row : group) case_of[row] = first_of_label.emplace(labels[row], row).first->second;
  }
  for (const int64_t row : rows.indices) {
    if (case_of[row] != row || audit.looks.is_blank(row)) labels[row] = -1;
  }
  std::vector<LabelDoubt> doubts =
      doubt_labels(session, rows, audit.duplicates.others, labels, std::ssize(audit.images->classes()));
  for (const int64_t row : rows.indices) doubts[row] = doubts[case_of[row]];
  return doubts;
}

std::vector<std::vector<int64_t>> clusters_of(const Session& session, const Features& rows) {
  const int64_t count = std::clamp<int64_t>(std::llround(std::sqrt(rows.rows() / 2)), 1, most_clusters);
  const std::vector<Neighbour> centres = k_means(session, rows, {.clusters = count, .attempts = 2});
  std::vector<std::vector<int64_t>> clusters = members_of_clusters(centres, count);
  for (std::vector<int64_t>& members : clusters) {
    std::ranges::stable_sort(members, std::greater(), [&](int64_t row) { return centres[row].similarity; });
  }
  return clusters;
}

}  // namespace

Audit::Audit(const Session& session, DatasetPtr images, Features features, const PixelFormat& pixels, int threads)
    : images(std::move(images)),
      indices(features.number_rows()),
      looks(this->images, indices, pixels, threads, session.observer),
      duplicates(session, scale_to_unit_length(features), looks, threads) {
  for (const int64_t index : indices) labels.push_back(this->images->label(index));

  doubts = doubt_pictures(session, features, *this);
  std::vector<int64_t> judged = features.indices;
  std::erase_if(judged, [&](int64_t row) { return doubts[row].suggested < 0; });
  doubtful = worst_of(
      std::move(judged), this->images->size(), [&](int64_t row) { return doubts[row].score; },
      [&](int64_t row) { return doubts[row].flagged(); });

  oddness = find_outliers(duplicates, looks);
  odd = worst_of(
      features.indices, this->images->size(), [&](int64_t row) { return oddness[row].score; },
      [&](int64_t row) { return oddness[row].flagged; });

  clusters = clusters_of(session, features);
}

}  // namespace tacit
