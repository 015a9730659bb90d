#include "curate/selection.h"

#include "curate/outliers.h"
#include "data/permutation.h"
#include "evaluate/k_means.h"
#include "evaluate/row_arithmetic.h"

namespace tacit {
namespace {

constexpr int64_t most_fixed_centres = 4096, few_clusters = 32;
constexpr float worth_of_doubt = 0.2F;  // As a cosine, from the surest image to the least sure.

// A copy in a folder to sort has another path, and the same features.
Features not_yet_chosen(const Session& session, Features pool, const Features& chosen) {
  constexpr float same_image = 0.99999F;
  if (chosen.rows() == 0) return pool;
  const NeighbourLists nearest = nearest_neighbours(session, pool, chosen, 1);
  std::vector<bool> is_new(pool.indices.back() + 1);
  for (int64_t row = 0; row < pool.rows(); ++row) is_new[pool.indices[row]] = nearest[row][0].similarity < same_image;
  return select_rows(std::move(pool), [&](int64_t index) { return is_new[index]; });
}

// From near 0 to 1, by the rank of the gap between the two likeliest classes. Empty without two classes.
std::vector<float> uncertainty_of(const Session& session, const Features& pool, Chosen chosen) {
  const std::vector<int64_t> sizes = class_sizes(chosen.labels, chosen.classes.size());
  if (std::ssize(sizes) - std::ranges::count(sizes, 0) < 2) return {};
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

}  // namespace

std::vector<int64_t> select_images(const Session& session, Features pool, Chosen chosen, int64_t count, uint64_t seed,
                                   int threads) {
  scale_to_unit_length(pool);
  scale_to_unit_length(chosen.features);
  pool = not_yet_chosen(session, std::move(pool), chosen.features);
  const std::vector<int64_t> indices = pool.number_rows();
  if (count >= pool.rows()) return indices;

  KMeansOptions options{.clusters = count, .attempts = count <= few_clusters ? 8 : 1, .seed = seed};
  options.fixed = chosen.features.at(draw_indices(chosen.features.rows(), most_fixed_centres, Random(seed, "fixed")));
  options.weights = uncertainty_of(session, pool, std::move(chosen));
  const std::vector<Neighbour> centres = k_means(session, pool, options);

  // A cluster's best image is near its centre, and in a crowd.
  const NeighbourLists neighbours = neighbour_graph(session, pool, curating_neighbours, threads).lists;
  const auto merit = [&](int64_t row) {
    const float doubt = options.weights.empty() ? 0 : options.weights[row];
    return centres[row].similarity - reach_of(neighbours[row]) + worth_of_doubt * doubt;
  };
  std::vector<std::vector<int64_t>> members(count);
  for (int64_t row = 0; row < pool.rows(); ++row) {
    if (centres[row].index < count) members[centres[row].index].push_back(row);
  }
  std::ranges::stable_sort(members, std::greater(), [](const std::vector<int64_t>& rows) { return rows.size(); });
  std::vector<int64_t> selected;
  std::vector<bool> is_selected(pool.rows());
  for (const std::vector<int64_t>& rows : members) {
    if (!rows.empty()) is_selected[selected.emplace_back(std::ranges::max(rows, {}, merit))] = true;
  }

  // For clusters that came out empty: the images that are farthest from any.
  std::vector<int64_t> others = pool.indices;
  std::erase_if(others, [&](int64_t row) { return is_selected[row]; });
  std::ranges::stable_sort(others, {}, [&](int64_t row) { return centres[row].similarity; });
  selected.insert(selected.end(), others.begin(), others.begin() + count - std::ssize(selected));
  for (int64_t& row : selected) row = indices[row];
  return selected;
}

}  // namespace tacit
