#include "curate/duplicates.h"

#include <variant>

#include "curate/copy_judge.h"
#include "curate/reach.h"
#include "data/parallel.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

constexpr int most_misses = 3;  // An image's neighbours are tried in turn, until so many were no copies.
constexpr int most_graphs = 3;
constexpr int64_t smallest_crowd = curating_neighbours / 2;

// Union and find.
class Components {
 public:
  explicit Components(int64_t rows) : parent_(indices_between(0, rows)) {}

  int64_t root_of(int64_t row) {
    while (parent_[row] != row) row = parent_[row] = parent_[parent_[row]];
    return row;
  }
  void join(int64_t a, int64_t b) {
    const auto [lower, higher] = std::minmax({root_of(a), root_of(b)});
    parent_[higher] = lower;
  }

  // Those of two rows or more, in the order of their lowest.
  std::vector<std::vector<int64_t>> groups() {
    std::vector<std::vector<int64_t>> all(parent_.size());
    for (int64_t row = 0; row < std::ssize(parent_); ++row) all[root_of(row)].push_back(row);
    std::erase_if(all, [](const std::vector<int64_t>& group) { return group.size() < 2; });
    return all;
  }

 private:
  std::vector<int64_t> parent_;
};

void join_copies(const NeighbourLists& neighbours, const Looks& looks, int threads, Observer& observer,
                 Components& components) {
  const int64_t rows = std::ssize(neighbours);
  CopyJudge is_copy(neighbours, looks);
  std::vector<std::vector<int64_t>> copies(rows);
  WorkMeter meter(observer, "comparing images", rows);
  visit_in_parallel<std::monostate>(
      rows, threads,
      [&](std::monostate /*state*/, int64_t row) {
        int misses = 0;
        for (const Neighbour other : neighbours[row]) {
          if (is_copy(row, other)) {
            copies[row].push_back(other.index);
          } else if (++misses == most_misses) {
            break;
          }
        }
        return true;
      },
      [&](int64_t done) { meter.advance(done); });
  for (int64_t row = 0; row < rows; ++row) {
    for (const int64_t other : copies[row]) components.join(row, other);
  }
}

// A file comes before a link to it, which would be worth nothing without it.
void put_best_first(std::vector<int64_t>& group, const Looks& looks) {
  std::vector<std::tuple<int64_t, int64_t, bool, int64_t>> faults;
  for (const int64_t row : group) {
    std::error_code no_file;
    const Look* look = looks[row];
    faults.emplace_back(look != nullptr ? -look->size.pixels() : 0, look != nullptr ? -look->bytes : 0,
                        std::filesystem::is_symlink(looks.name(row), no_file), row);
  }
  std::ranges::sort(faults);
  std::ranges::transform(faults, group.begin(), [](const auto& each) { return std::get<3>(each); });
}

// A list for every row, which is empty unless the row is among `some`.
NeighbourLists neighbours_within(const Session& session, const Features& rows, const std::vector<int64_t>& some,
                                 int threads) {
  Features part = rows.at(some);
  part.number_rows();
  NeighbourLists found = neighbour_graph(session, part, curating_neighbours, threads).lists, all(rows.rows());
  for (size_t i = 0; i < some.size(); ++i) {
    for (Neighbour& other : found[i]) other.index = some[other.index];
    all[some[i]] = std::move(found[i]);
  }
  return all;
}

}  // namespace

// A crowd of copies or of blanks fills its members' lists, and those of images nearby. The graph is then made again
// without blanks, and with one image for each group.
Duplicates::Duplicates(const Session& session, const Features& rows, const Looks& looks, int threads)
    : best(rows.indices) {
  NeighbourGraph graph = neighbour_graph(session, rows, curating_neighbours, threads);
  recall = graph.recall;
  others = std::move(graph.lists);
  for (const std::vector<Neighbour>& list : others) nearest.push_back(list.empty() ? Neighbour{0, -1} : list[0]);

  Components components(rows.rows());
  std::vector<int64_t> in_graph = rows.indices;
  for (int graphs = 1;; ++graphs) {
    join_copies(others, looks, threads, session.observer, components);
    groups = components.groups();
    for (std::vector<int64_t>& group : groups) {
      put_best_first(group, looks);
      for (const int64_t row : group) best[row] = group.front();
    }

    std::vector<int64_t> crowding(rows.rows() + 1);  // By the best of a group, and last the blanks.
    for (const int64_t row : in_graph) ++crowding[looks.is_blank(row) ? rows.rows() : best[row]];
    if (graphs == most_graphs || std::ranges::max(crowding) < smallest_crowd) break;
    std::erase_if(in_graph, [&](int64_t row) { return best[row] != row || looks.is_blank(row); });
    others = in_graph.size() > 1 ? neighbours_within(session, rows, in_graph, threads) : NeighbourLists(rows.rows());
  }

  for (const std::vector<int64_t>& group : groups) {
    for (const int64_t row : group) {
      std::erase_if(others[row], [&](Neighbour other) { return best[other.index] == group.front(); });
      if (others[row].empty()) others[row] = others[group.front()];
    }
  }
  std::ranges::stable_sort(groups, std::greater(), [](const std::vector<int64_t>& group) { return group.size(); });
}

}  // namespace tacit
