#include "methods/ladder/pool.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "data/permutation.h"

namespace tacit {
namespace {

std::vector<int64_t> drawn_order(int64_t count, uint64_t seed) {
  const Permutation permutation(count, Random(seed, "pool"));
  std::vector<int64_t> order(count);
  for (int64_t position = 0; position < count; ++position) order[position] = permutation[position];
  return order;
}

std::vector<int64_t> in_rounds(const Dataset& labelled, uint64_t seed) {
  std::vector<int64_t> order = drawn_order(labelled.size(), seed), round(order.size()), seen(labelled.classes().size());
  for (const int64_t image : order) round[image] = seen[labelled.label(image)]++;
  std::ranges::stable_sort(order, {}, [&](int64_t image) { return round[image]; });
  return order;
}

// For each labelled image, the index of the same file in `set`, or -1.
std::vector<int64_t> places_in(const Dataset& set, const Dataset& labelled) {
  const std::filesystem::path here = std::filesystem::current_path();
  const auto key = [&](const std::string& name) { return (here / name).lexically_normal().string(); };
  std::unordered_map<std::string, int64_t> by_name;
  for (int64_t image = 0; image < labelled.size(); ++image) by_name.emplace(key(labelled.name(image)), image);
  std::vector<int64_t> places(labelled.size(), -1);
  for (int64_t image = 0; image < set.size(); ++image) {
    if (const auto found = by_name.find(key(set.name(image))); found != by_name.end()) places[found->second] = image;
  }
  return places;
}

}  // namespace

Pool::Pool(const DatasetPtr& set, uint64_t seed) : source(drawn_order(set->size(), seed)) {
  images = subset(set, source);
}

Pool::Pool(const DatasetPtr& set, const DatasetPtr& labelled, uint64_t seed) : labelled(labelled->size()) {
  const std::vector<int64_t> places = places_in(*set, *labelled);
  std::vector<int64_t> order;
  std::vector<int> labels;
  std::vector<bool> placed(set->size());
  for (const int64_t image : in_rounds(*labelled, seed)) {
    order.push_back(set->size() + image);
    labels.push_back(labelled->label(image));
    source.push_back(places[image]);
    if (places[image] >= 0) placed[places[image]] = true;
  }
  for (const int64_t image : drawn_order(set->size(), seed)) {
    if (placed[image]) continue;
    order.push_back(image);
    labels.push_back(-1);
    source.push_back(image);
  }
  images = subset(concatenate({set, labelled}), order, labels, labelled->classes());
}

}  // namespace tacit
