#include "evaluate/neighbour_graph.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "data/parallel.h"
#include "data/permutation.h"
#include "engine/module.h"
#include "evaluate/hnsw_index.h"
#include "evaluate/k_means.h"
#include "evaluate/row_arithmetic.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

// In multiplications, which allow 50,000 rows of 384, or 700,000. The first take two cores about fifteen seconds.
constexpr double quick_on_a_cpu = 1e12, quick_on_a_gpu = 2e14;

constexpr int64_t rows_for_recall = 500, nodes_at_a_time = 8192, probed_cells = 8;
constexpr double wanted_recall = 0.97;
constexpr int least_effort = 32, most_effort = 512;
constexpr int spare_candidates = 8;  // The index's 8 bits may misorder the last few.

// In each list of the rows `asked`, the row itself goes, or else the last, as its copies may have crowded it out.
NeighbourLists without_themselves(NeighbourLists lists, const std::vector<int64_t>& asked, int64_t k) {
  for (size_t i = 0; i < lists.size(); ++i) {
    std::erase_if(lists[i], [&](const Neighbour& other) { return other.index == asked[i]; });
    lists[i].resize(std::min<size_t>(lists[i].size(), k));
  }
  return lists;
}

// Equal rows together, as a crowd of them would trap a walk.
std::vector<std::vector<int64_t>> equal_rows(const Features& rows) {
  std::vector<std::vector<int64_t>> sets;
  std::unordered_map<std::string_view, size_t> by_bytes(rows.rows());
  for (int64_t row = 0; row < rows.rows(); ++row) {
    const std::string_view bytes(reinterpret_cast<const char*>(rows.row(row).data()), rows.row(row).size_bytes());
    const auto [entry, is_new] = by_bytes.emplace(bytes, sets.size());
    if (is_new) sets.emplace_back();
    sets[entry->second].push_back(row);
  }
  return sets;
}

// FAISS's own insertion runs on one thread if it is to repeat, and splits clusters that lie far apart into islands. So
// the links come from matrix products instead, which use every thread or the GPU.
class IndexedRows {
 public:
  IndexedRows(const Session& session, const Features& rows, int64_t links, int64_t rows_per_cell, int threads)
      : rows_(rows), threads_(threads), rows_of_(equal_rows(rows)) {
    const auto make = reinterpret_cast<decltype(&tacit_make_hnsw_index)>(module_symbol(
        "tacit_hnsw", "tacit_make_hnsw_index", fmt::format("the neighbours of {} images need FAISS", rows.rows()),
        "Install FAISS, and run tools/build again."));
    const Features centres =
        k_means_centres(session, rows, {.clusters = ceil_div(nodes(), rows_per_cell), .rounds = 4});
    const NeighbourLists cells = nearest_neighbours(session, rows, centres, probed_cells, "sorting images into cells");
    // Each walk then finds the last one's rows in the processor's cache.
    std::ranges::stable_sort(rows_of_, {}, [&](const std::vector<int64_t>& equal) { return cells[equal[0]][0].index; });

    std::vector<std::vector<int32_t>> linked = nearest_in_cells(session, cells, centres.rows(), links);
    link_back(linked, links);
    index_.reset(make(nodes(), rows.width, static_cast<int>(2 * links)));
    const std::vector<float> centre = mean_row(rows);  // Features share much, on which no bits should be spent.
    std::vector<float> centred(rows.width);
    for (int64_t node = 0; node < nodes(); ++node) {
      std::ranges::transform(rows.row(rows_of_[node].front()), centre, centred.begin(), std::minus());
      index_->set(node, centred, linked[node]);
    }
  }

  int64_t nodes() const { return std::ssize(rows_of_); }
  const std::vector<int64_t>& rows_of(int64_t node) const { return rows_of_[node]; }

  // For each node, the `count` nearest rows, its own among them, by their exact cosines.
  NeighbourLists nearest(const std::vector<int32_t>& nodes, int64_t count, int effort) {
    const auto asked = static_cast<int>(count + spare_candidates);
    const std::vector<int64_t> found = index_->nearest(nodes, asked, effort, threads_);
    NeighbourLists lists(nodes.size());
    visit_in_parallel<std::vector<Neighbour>>(std::ssize(nodes), threads_, [&](std::vector<Neighbour>& all, int64_t i) {
      const std::span own = rows_.row(rows_of_[nodes[i]].front());
      all.clear();
      for (const int64_t node : std::span(found).subspan(i * asked, asked)) {
        if (node < 0) continue;
        const std::span alike = std::span(rows_of_[node]).first(std::min(std::ssize(rows_of_[node]), count));
        const float cosine = dot_product(own, rows_.row(alike.front()));
        for (const int64_t row : alike) all.push_back({cosine, row});
      }
      std::ranges::sort(all, nearer);
      lists[i].assign(all.begin(), all.begin() + std::min(std::ssize(all), count));
      return true;
    });
    return lists;
  }

 private:
  Features features_of(std::span<const int64_t> nodes) const {
    std::vector<int64_t> rows(nodes.size());
    std::ranges::transform(nodes, rows.begin(), [&](int64_t node) { return rows_of_[node].front(); });
    Features features = rows_.at(rows);
    features.indices.assign(nodes.begin(), nodes.end());
    return features;
  }

  // Each node's nearest among the members of its `cells`, which are listed by row.
  std::vector<std::vector<int32_t>> nearest_in_cells(const Session& session, const NeighbourLists& cells, int64_t count,
                                                     int64_t k) const {
    std::vector<std::vector<int64_t>> members(count), visitors(count);
    for (int64_t node = 0; node < nodes(); ++node) {
      members[cells[rows_of_[node].front()].front().index].push_back(node);
      for (const Neighbour cell : cells[rows_of_[node].front()]) visitors[cell.index].push_back(node);
    }
    NeighbourLists nearest(nodes());
    std::vector<Neighbour> both;
    WorkMeter meter(session.observer, "linking cells of images", count);
    for (int64_t cell = 0; cell < count; ++cell, meter.advance()) {
      if (members[cell].empty()) continue;
      const Features bank = features_of(members[cell]);
      for (std::span waiting(visitors[cell]); !waiting.empty();) {
        const Features asked = features_of(waiting.first(std::min(std::ssize(waiting), 4 * nodes_at_a_time)));
        const NeighbourLists found = nearest_neighbours(session, asked, bank, k + 1, {});
        for (int64_t i = 0; i < asked.rows(); ++i) {
          std::vector<Neighbour>& best = nearest[asked.indices[i]];
          both.clear();
          std::ranges::merge(best, found[i], std::back_inserter(both), nearer);
          best.assign(both.begin(), both.begin() + std::min(k + 1, std::ssize(both)));
        }
        waiting = waiting.subspan(asked.rows());
      }
    }
    std::vector<std::vector<int32_t>> linked(nodes());
    for (int64_t node = 0; node < nodes(); ++node) {
      for (const Neighbour other : std::exchange(nearest[node], {})) {
        if (other.index != node && std::ssize(linked[node]) < k)
          linked[node].push_back(static_cast<int32_t>(other.index));
      }
    }
    return linked;
  }

  // Up to as many links again, to those that link here, and first to those that do so soonest.
  static void link_back(std::vector<std::vector<int32_t>>& linked, size_t k) {
    for (size_t place = 0; place < k; ++place) {
      for (int32_t node = 0; node < std::ssize(linked); ++node) {
        if (place >= linked[node].size()) continue;
        std::vector<int32_t>& back = linked[linked[node][place]];
        if (back.size() < 2 * k && std::ranges::find(back, node) == back.end()) back.push_back(node);
      }
    }
  }

  const Features& rows_;
  int threads_;
  std::vector<std::vector<int64_t>> rows_of_;  // By node.
  std::unique_ptr<HnswIndex> index_;
};

// A row that is as near as the last true neighbour counts as one.
double recall_of(const NeighbourLists& found, const NeighbourLists& truth) {
  constexpr float rounding = 1e-6F;
  double hits = 0, wanted = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    if (truth[i].empty()) continue;
    const float least = truth[i].back().similarity - rounding;
    hits += static_cast<double>(std::ranges::count_if(found[i], [&](Neighbour n) { return n.similarity >= least; }));
    wanted += static_cast<double>(truth[i].size());
  }
  return wanted > 0 ? hits / wanted : 1;
}

}  // namespace

NeighbourLists exact_neighbours(const Session& session, const Features& rows, int64_t k) {
  return without_themselves(nearest_neighbours(session, rows, rows, k + 1), rows.indices, k);
}

NeighbourGraph approximate_neighbours(const Session& session, const Features& rows, int64_t k, int threads,
                                      int64_t rows_per_cell) {
  IndexedRows index(session, rows, k + spare_candidates, rows_per_cell, threads);

  std::vector<int32_t> nodes;
  std::vector<int64_t> sample;
  for (const int64_t node : draw_indices(index.nodes(), rows_for_recall, Random(0, "recall"))) {
    nodes.push_back(static_cast<int32_t>(node));
    sample.push_back(index.rows_of(node).front());
  }
  const NeighbourLists truth = without_themselves(nearest_neighbours(session, rows.at(sample), rows, k + 1), sample, k);
  NeighbourGraph graph{NeighbourLists(rows.rows())};
  int effort = least_effort;
  for (;; effort = std::min(effort * 3 / 2, most_effort)) {
    graph.recall = recall_of(without_themselves(index.nearest(nodes, k + 1, effort), sample, k), truth);
    if (graph.recall >= wanted_recall || effort == most_effort) break;
  }

  WorkMeter meter(session.observer, finding_neighbours, index.nodes());
  for (int64_t first = 0; first < index.nodes(); first += nodes_at_a_time) {
    nodes.resize(std::min(nodes_at_a_time, index.nodes() - first));
    std::iota(nodes.begin(), nodes.end(), first);
    const NeighbourLists lists = index.nearest(nodes, k + 1, effort);
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (const int64_t row : index.rows_of(nodes[i])) graph.lists[row] = lists[i];
    }
    meter.advance(nodes_at_a_time);
  }
  graph.lists = without_themselves(std::move(graph.lists), rows.indices, k);
  return graph;
}

NeighbourGraph neighbour_graph(const Session& session, const Features& rows, int64_t k, int threads) {
  const double products = static_cast<double>(rows.rows()) * static_cast<double>(rows.values.size());
  if (products <= (session.backend->asynchronous() ? quick_on_a_gpu : quick_on_a_cpu)) {
    return {exact_neighbours(session, rows, k)};
  }
  return approximate_neighbours(session, rows, k, threads);
}

}  // namespace tacit
