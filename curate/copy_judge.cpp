#include "curate/copy_judge.h"

#include "curate/quantile.h"
#include "curate/reach.h"
#include "data/permutation.h"

namespace tacit {
namespace {

// Copies of a photograph have a likeness over 0.9, and other photographs under 0.65.
constexpr float least_likeness = 0.85F, aligned = 0.95F, unmistakable = 0.985F;

// Whether the images are framed alike, as faces or radiographs are, so that even strangers have much the same edges.
bool are_framed_alike(const NeighbourLists& neighbours, const Looks& looks) {
  constexpr int64_t sampled = 300, fewest = 50;  // In a smaller set, even the farthest neighbours may be copies.
  std::vector<float> of_strangers;
  for (const int64_t row : draw_indices(std::ssize(neighbours), sampled, Random(0, "strangers"))) {
    if (neighbours[row].empty()) continue;
    const Look *own = looks[row], *other = looks[neighbours[row].back().index];
    if (own != nullptr && other != nullptr) of_strangers.push_back(likeness(own->sketch, other->sketch));
  }
  return std::ssize(of_strangers) >= fewest && quantile_of(of_strangers, 0.8) > 0.6F;
}

float median_reach(const NeighbourLists& neighbours) {
  std::vector<float> reaches;
  for (const std::vector<Neighbour>& list : neighbours) {
    if (!list.empty()) reaches.push_back(reach_of(list));
  }
  return quantile_of(reaches, 0.5);
}

}  // namespace

CopyJudge::CopyJudge(const NeighbourLists& neighbours, const Looks& looks)
    : neighbours_(neighbours),
      looks_(looks),
      framed_alike_(are_framed_alike(neighbours, looks)),
      usual_reach_(median_reach(neighbours)),
      strangers_(neighbours.size()) {}

bool CopyJudge::operator()(int64_t row, Neighbour other) {
  const Look *a = looks_[row], *b = looks_[other.index];
  if (a == nullptr || b == nullptr) return features_stand_out(row, other);
  if (other.similarity >= same_features && a->sketch.levels == b->sketch.levels) return true;
  if (a->blank || b->blank) return false;

  const float in_place = likeness_in_place(a->sketch, b->sketch);
  if (in_place >= aligned && has_lookalikes(row) && !looks_.details_agree(row, other.index)) return false;
  if (in_place >= unmistakable) return true;
  const float found = likeness(a->sketch, b->sketch);
  const auto differ_far_less = [&](int64_t of) { return 3 * (1 - found) <= 1 - likeness_of_strangers(of); };
  return found >= least_likeness && differ_far_less(row) && differ_far_less(other.index);
}

// The best of its farthest neighbours. Among photographs, those that are as alike as copies are copies.
float CopyJudge::likeness_of_strangers(int64_t row) {
  constexpr size_t compared = 4;
  Strangers& strangers = strangers_[row];
  std::call_once(strangers.measured, [&] {
    const std::span list(neighbours_[row]);
    const bool are_strangers = has_lookalikes(row) && list.size() > 2 * compared;
    for (const Neighbour other : list.last(std::min(compared, list.size()))) {
      const Look* look = looks_[other.index];
      const float found = look != nullptr ? likeness(looks_[row]->sketch, look->sketch) : 0;
      if (are_strangers || found < least_likeness) strangers.likeness = std::max(strangers.likeness, found);
    }
  });
  return strangers.likeness;
}

// Copies are far nearer to each other than to the rest. In a crowd of copies the rest is out of sight, and the usual
// distance to it stands in.
bool CopyJudge::features_stand_out(int64_t row, Neighbour other) const {
  constexpr float least_cosine = 0.9F, most_of_reach = 0.2F, most_of_usual_reach = 0.03F;
  const float reach = std::min(reach_of(neighbours_[row]), reach_of(neighbours_[other.index]));
  return other.similarity >= least_cosine &&
         1 - other.similarity <=
             std::max({most_of_reach * reach, most_of_usual_reach * usual_reach_, 1 - same_features});
}

}  // namespace tacit
