#include "evaluate/neighbour_graph.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <unordered_map>

#include "data/parallel.h"
#include "data/permutation.h"
#include "engine/module.h"
#include "evaluate/hnsw_index.h"
#include "evaluate/k_means.h"
#include "evaluate/row_arithmetic.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

// Multiplications that take two cores, or a GPU, about ten seconds. They allow 50,000 rows of 384, or 700,000.
constexpr double quick_on_a_cpu = 1e12, quick_on_a_gpu = 2e14;

constexpr int64_t rows_for_recall = 500, nodes_at_a_time = 8192, nodes_per_cell = 1000, most_cells = 1024;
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

class IndexedRows {
 public:
  IndexedRows(const Session& session, const Features& rows, int threads) : rows_(rows), threads_(threads) {
    const auto make = reinterpret_cast<decltype(&tacit_make_hnsw_index)>(module_symbol(
        "tacit_hnsw", "tacit_make_hnsw_index", fmt::format("the neighbours of {} images need FAISS", rows.rows()),
        "Install FAISS, and run tools/build again."));
    find_nodes(session);
    index_.reset(make(nodes(), rows.width));

    // Features share much of their direction, on which no bits should be spent.
    const std::vector<float> centre = mean_row(rows);
    WorkMeter meter(session.observer, "indexing images", nodes());
    for (int64_t first = 0; first < nodes(); first += nodes_at_a_time) {
      std::vector<float> centred;
      for (int64_t node = first; node < std::min(first + nodes_at_a_time, nodes()); ++node) {
        std::ranges::transform(rows.row(rows_of_[node].front()), centre, std::back_inserter(centred), std::minus());
      }
      index_->add(centred);
      meter.advance(nodes_at_a_time);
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
  // Equal rows are one node, as a crowd of them would trap a search. Nodes come cell by cell of a k-means, so that each
  // walk finds the last one's rows in the processor's cache. A random sixteenth comes first, and links the cells.
  void find_nodes(const Session& session) {
    std::unordered_map<std::string_view, int64_t> by_bytes(rows_.rows());
    for (int64_t row = 0; row < rows_.rows(); ++row) {
      const std::string_view bytes(reinterpret_cast<const char*>(rows_.row(row).data()), rows_.row(row).size_bytes());
      const auto [entry, is_new] = by_bytes.emplace(bytes, nodes());
      if (is_new) rows_of_.emplace_back();
      rows_of_[entry->second].push_back(row);
    }
    const int64_t cells = std::clamp<int64_t>(nodes() / nodes_per_cell, 1, most_cells);
    const std::vector<Neighbour> cell = k_means(session, rows_, {.clusters = cells, .rounds = 3}).of_rows;
    std::ranges::stable_sort(rows_of_, {}, [&](const std::vector<int64_t>& alike) {
      const uint64_t draw = mix_bits(alike.front());
      return draw % 16 == 0 ? -static_cast<int64_t>(draw / 2) - 1 : cell[alike.front()].index;
    });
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

NeighbourGraph approximate_neighbours(const Session& session, const Features& rows, int64_t k, int threads) {
  IndexedRows index(session, rows, threads);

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

  WorkMeter meter(session.observer, "finding the neighbours of images", index.nodes());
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
