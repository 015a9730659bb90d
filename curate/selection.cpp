#include "curate/selection.h"

#include "curate/copy_judge.h"
#include "curate/duplicates.h"
#include "curate/reach.h"
#include "data/permutation.h"
#include "evaluate/k_means.h"
#include "evaluate/row_arithmetic.h"

namespace tacit {
namespace {

constexpr int64_t most_fixed_centres = 4096, few_clusters = 32;
constexpr float worth_of_doubt = 0.2F;  // As a cosine, from the surest image to the least sure.

// By row. A copy in a folder to sort has another path, and the same features.
std::vector<bool> already_chosen(const Session& session, const Features& rows, const Features& chosen) {
  std::vector<bool> is_chosen(rows.rows());
  if (chosen.rows() == 0) return is_chosen;
  const NeighbourLists nearest = nearest_neighbours(session, rows, chosen, 1);
  for (int64_t row = 0; row < rows.rows(); ++row) is_chosen[row] = nearest[row][0].similarity >= same_features;
  return is_chosen;
}

// From near 0 to 1, by the rank of the gap between the two likeliest classes. Empty without two classes.
std::vector<float> uncertainty_of(const Session& session, const Features& pool, Chosen chosen) {
  if (classes_present(class_sizes(chosen.labels, chosen.classes.size())) < 2) return {};
  const Voters voters(session, std::move(chosen.features), std::move(chosen.labels), std::move(chosen.classes));
  const std::vector<Prediction> votes = vote(session, pool, voters, {.k = Voting::everyone});
  std::vector<int64_t> order = indices_between(0, pool.rows());
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t row) { return votes[row].chances[0] - votes[row].chances[1]; });
  std::vector<float> uncertainty(order.size());
  for (size_t rank = 0; rank < order.size(); ++rank) {
    uncertainty[order[rank]] = static_cast<float>(rank + 1) / static_cast<float>(order.size());
  }
  return uncertainty;
}

// `count` of the pool's rows, which are more. `neighbours` is by the pool's indices, as the result is.
std::vector<int64_t> one_for_each_cluster(const Session& session, const Features& pool,
                                          const NeighbourLists& neighbours, SelectionRequest& request) {
  const int64_t count = request.count;
  const Features& known = request.chosen.features;
  KMeansOptions options{.clusters = count, .attempts = count <= few_clusters ? 8 : 1, .seed = request.seed};
  options.fixed = known.at(draw_indices(known.rows(), most_fixed_centres, Random(request.seed, "fixed")));
  options.weights = uncertainty_of(session, pool, std::move(request.chosen));
  const std::vector<Neighbour> centres = k_means(session, pool, options);

  // A cluster's best image is near its centre, and has close neighbours.
  const auto merit = [&](int64_t row) {
    const float doubt = options.weights.empty() ? 0 : options.weights[row];
    return centres[row].similarity - reach_of(neighbours[pool.indices[row]]) + worth_of_doubt * doubt;
  };
  std::vector<int64_t> selected;
  std::vector<bool> is_selected(pool.rows());
  for (const std::vector<int64_t>& rows : members_of_clusters(centres, count)) {
    is_selected[selected.emplace_back(std::ranges::max(rows, {}, merit))] = true;
  }

  // For clusters that came out empty: the images that are farthest from any.
  std::vector<int64_t> others = indices_between(0, pool.rows());
  std::erase_if(others, [&](int64_t row) { return is_selected[row]; });
  std::ranges::stable_sort(others, {}, [&](int64_t row) { return centres[row].similarity; });
  selected.insert(selected.end(), others.begin(), others.begin() + count - std::ssize(selected));
  for (int64_t& row : selected) row = pool.indices[row];
  return selected;
}

}  // namespace

SelectedImages select_images(const Session& session, SelectionRequest request, int threads) {
  Features& rows = scale_to_unit_length(request.features);
  const std::vector<int64_t> indices = rows.number_rows();
  const Looks looks(request.images, indices, request.pixels, threads, session.observer);
  const Duplicates duplicates(session, rows, looks, threads);

  // Each picture is one candidate, unless a copy of it was chosen before.
  const std::vector<bool> is_chosen = already_chosen(session, rows, scale_to_unit_length(request.chosen.features));
  std::vector<bool> is_candidate(rows.rows());
  for (const int64_t row : rows.indices) is_candidate[row] = duplicates.best[row] == row && !looks.is_blank(row);
  for (const int64_t row : rows.indices) {
    if (is_chosen[row]) is_candidate[duplicates.best[row]] = false;
  }
  const Features pool = select_rows(std::move(rows), [&](int64_t row) { return is_candidate[row]; });

  SelectedImages selected{pool.rows() > request.count ? one_for_each_cluster(session, pool, duplicates.others, request)
                                                      : pool.indices};
  for (int64_t row = 0; row < std::ssize(indices) && std::ssize(selected.indices) < request.count; ++row) {
    if (is_candidate[row] || is_chosen[row]) continue;
    selected.indices.push_back(row);
    ++selected.fillers;
  }
  for (int64_t& row : selected.indices) row = indices[row];
  return selected;
}

}  // namespace tacit
