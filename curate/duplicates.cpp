#include "curate/duplicates.h"

#include <mutex>
#include <variant>

#include "curate/outliers.h"
#include "curate/quantile.h"
#include "data/parallel.h"
#include "data/permutation.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

constexpr int most_misses = 3;  // An image's neighbours are tried in turn, until so many were no copies.
constexpr float same_features = 0.99999F;

// Copies of a photograph have a likeness over 0.9, and other photographs under 0.65.
constexpr float least_likeness = 0.85F, unmistakable_in_place = 0.985F;

// Whether the images are framed alike, as products or letters are, so that even strangers have much the same edges.
bool are_framed_alike(const NeighbourLists& neighbours, const Looks& looks) {
  constexpr int64_t sampled = 300, fewest = 50;  // In a smaller set, even the farthest neighbours may be copies.
  std::vector<float> of_strangers;
  for (const int64_t row : draw_indices(std::ssize(looks), sampled, Random(0, "strangers"))) {
    if (neighbours[row].empty()) continue;
    const auto &own = looks[row], &other = looks[neighbours[row].back().index];
    if (own && other) of_strangers.push_back(likeness(own->sketch, other->sketch));
  }
  return std::ssize(of_strangers) >= fewest && quantile_of(of_strangers, 0.8) > 0.6F;
}

class CopyTest {
 public:
  CopyTest(const NeighbourLists& neighbours, const Looks& looks)
      : neighbours_(neighbours),
        looks_(looks),
        framed_alike_(are_framed_alike(neighbours, looks)),
        reach_(neighbours.size()),
        strangers_(neighbours.size()) {
    std::ranges::transform(neighbours, reach_.begin(), reach_of);
    usual_reach_ = quantile_of(reach_, 0.5);
  }

  // Threads may call it at once.
  bool operator()(int64_t row, Neighbour other) {
    if (!looks_[row] || !looks_[other.index]) return other.similarity >= same_features || stand_out(row, other);
    const Look &a = *looks_[row], &b = *looks_[other.index];
    if (other.similarity >= same_features && a.sketch.levels == b.sketch.levels) return true;
    if (a.blank || b.blank) return false;
    if (likeness_in_place(a.sketch, b.sketch) >= unmistakable_in_place) return true;
    const float found = likeness(a.sketch, b.sketch);
    const auto differ_far_less = [&](int64_t of) { return 3 * (1 - found) <= 1 - likeness_of_strangers(of); };
    return found >= least_likeness && differ_far_less(row) && differ_far_less(other.index);
  }

 private:
  struct Strangers {
    std::once_flag measured;
    float likeness = 0;
  };

  // The best of its farthest neighbours. Among photographs, those that are as alike as copies are copies.
  float likeness_of_strangers(int64_t row) {
    constexpr size_t compared = 4;
    Strangers& strangers = strangers_[row];
    std::call_once(strangers.measured, [&] {
      for (const Neighbour other : std::span(neighbours_[row]).last(std::min(compared, neighbours_[row].size()))) {
        const float found = looks_[other.index] ? likeness(looks_[row]->sketch, looks_[other.index]->sketch) : 0;
        if (framed_alike_ || found < least_likeness) strangers.likeness = std::max(strangers.likeness, found);
      }
    });
    return strangers.likeness;
  }

  // Without pixels, copies are far nearer to each other than to the rest. In a crowd of copies, the rest is out of
  // sight, and the usual distance to it stands in.
  bool stand_out(int64_t row, Neighbour other) const {
    constexpr float least_cosine = 0.9F, most_of_reach = 0.2F, most_of_usual_reach = 0.03F;
    const float reach = std::min(reach_[row], reach_[other.index]);
    return other.similarity >= least_cosine &&
           1 - other.similarity <= std::max(most_of_reach * reach, most_of_usual_reach * usual_reach_);
  }

  const NeighbourLists& neighbours_;
  const Looks& looks_;
  bool framed_alike_;
  std::vector<float> reach_;
  float usual_reach_;
  std::vector<Strangers> strangers_;
};

// Each row's group, as its lowest row, where links join groups.
std::vector<int64_t> components_of(const std::vector<std::vector<int64_t>>& links) {
  std::vector<int64_t> parent = indices_between(0, std::ssize(links));
  const auto root_of = [&](int64_t row) {
    while (parent[row] != row) row = parent[row] = parent[parent[row]];
    return row;
  };
  for (int64_t row = 0; row < std::ssize(links); ++row) {
    for (const int64_t other : links[row]) {
      const int64_t a = root_of(row), b = root_of(other);
      parent[std::max(a, b)] = std::min(a, b);
    }
  }
  for (int64_t row = 0; row < std::ssize(links); ++row) parent[row] = root_of(row);
  return parent;
}

}  // namespace

DuplicateGroups find_duplicates(const NeighbourLists& neighbours, const Looks& looks, int threads, Observer& observer) {
  const int64_t rows = std::ssize(neighbours);
  CopyTest is_copy(neighbours, looks);
  std::vector<std::vector<int64_t>> links(rows);
  WorkMeter meter(observer, "comparing images", rows);
  visit_in_parallel<std::monostate>(
      rows, threads,
      [&](std::monostate /*state*/, int64_t row) {
        int misses = 0;
        for (const Neighbour other : neighbours[row]) {
          if (is_copy(row, other)) {
            links[row].push_back(other.index);
          } else if (++misses == most_misses) {
            break;
          }
        }
        return true;
      },
      [&](int64_t done) { meter.advance(done); });

  DuplicateGroups groups(rows);
  const std::vector<int64_t> component = components_of(links);
  for (int64_t row = 0; row < rows; ++row) groups[component[row]].push_back(row);
  std::erase_if(groups, [](const std::vector<int64_t>& group) { return group.size() < 2; });
  for (std::vector<int64_t>& group : groups) {
    std::ranges::stable_sort(group, std::greater(), [&](int64_t row) {
      return looks[row] ? std::pair(looks[row]->size.pixels(), looks[row]->bytes) : std::pair<int64_t, int64_t>();
    });
  }
  std::ranges::stable_sort(groups, std::greater(), [](const std::vector<int64_t>& group) { return group.size(); });
  return groups;
}

NeighbourLists without_copies(NeighbourLists neighbours, const DuplicateGroups& groups) {
  std::vector<int64_t> group_of(neighbours.size(), -1);
  for (int64_t group = 0; group < std::ssize(groups); ++group) {
    for (const int64_t row : groups[group]) group_of[row] = group;
    const auto is_copy = [&](Neighbour other) { return group_of[other.index] == group; };
    for (const int64_t row : groups[group]) {
      if (!std::ranges::all_of(neighbours[row], is_copy)) std::erase_if(neighbours[row], is_copy);
    }
  }
  return neighbours;
}

}  // namespace tacit
