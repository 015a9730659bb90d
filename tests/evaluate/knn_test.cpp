// Neighbours and votes.
#include <cmath>
#include <numeric>

#include "engine/random.h"
#include "evaluate/knn.h"
#include "tests/support/catch.h"
#include "tests/support/thread_ranks.h"

namespace tacit {
namespace {

TEST_CASE("classes count alike in a vote, but for those of a large and nearly even set") {
  const auto weights = [](int64_t first, int64_t second) {
    std::vector<int> labels(first, 0);
    labels.insert(labels.end(), second, 1);
    return class_weights(labels, 3);  // The last has no images.
  };
  CHECK(weights(40, 5) == std::vector{0.125, 1., 1.});
  CHECK(weights(13000, 7320) == std::vector{1., 1., 1.});
  CHECK(weights(40000, 5000) == std::vector{0.125, 1., 1.});
}

TEST_CASE("nearest neighbours equal a plain search, on one rank and on three") {
  const auto features = [](int64_t rows, uint64_t seed, Ranks ranks) {
    Features result{.width = 5};
    for (int64_t row = ranks.rank; row < rows; row += ranks.count) {
      Random random(seed, "features", row);
      for (int j = 0; j < 5; ++j) result.values.push_back(random.normal());
      result.indices.push_back(row);
    }
    return result;
  };
  const Features queries = features(2060, 1, {}), bank = features(4200, 2, {});  // Each is more than one block.
  const std::string device = GENERATE("reference", "cpu");
  std::vector<std::vector<Neighbour>> found;
  testing::run_ranks(GENERATE(1, 3), [&](Communicator& world) {
    Settings settings(device_settings());
    settings.inherit({{"device", device}}, "the test's");
    Observer silent;
    const Session session(settings, world, silent);
    auto mine = nearest_neighbours(session, queries, features(4200, 2, world.ranks()), 7);
    if (world.ranks().rank == 0) found = std::move(mine);
  });

  const auto dot = [](std::span<const float> a, std::span<const float> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.);
  };
  for (const int64_t q : {0, 1055, 1056, 2048, 2059}) {
    std::vector<int64_t> order = bank.indices, nearest;
    std::ranges::sort(order, std::greater(), [&](int64_t b) {
      return dot(queries.row(q), bank.row(b)) / std::sqrt(dot(bank.row(b), bank.row(b)));
    });
    order.resize(7);
    for (const Neighbour& neighbour : found.at(q)) nearest.push_back(neighbour.index);
    CHECK(nearest == order);
  }
}

}  // namespace
}  // namespace tacit
