#include "data/labels.h"

#include <algorithm>

#include "data/permutation.h"

namespace tacit {

std::vector<std::vector<int64_t>> members_of_classes(const std::vector<int>& labels, int64_t classes) {
  std::vector<std::vector<int64_t>> members(classes);
  for (int64_t image = 0; image < std::ssize(labels); ++image) {
    if (labels[image] >= 0) members[labels[image]].push_back(image);
  }
  return members;
}

std::vector<std::vector<int64_t>> members_of_classes(const Dataset& data) {
  std::vector<int> labels(data.size());
  for (int64_t image = 0; image < data.size(); ++image) labels[image] = data.label(image);
  return members_of_classes(labels, std::ssize(data.classes()));
}

std::vector<int64_t> draw_per_class(const Dataset& data, int64_t count, uint64_t seed) {
  std::vector<int64_t> drawn;
  uint64_t label = 0;
  for (const std::vector<int64_t>& members : members_of_classes(data)) {
    const Permutation order(std::max<int64_t>(std::ssize(members), 1), Random(seed, "labels", 0, label++));
    for (int64_t i = 0; i < std::min<int64_t>(count, std::ssize(members)); ++i) drawn.push_back(members[order[i]]);
  }
  std::ranges::sort(drawn);
  return drawn;
}

}  // namespace tacit
