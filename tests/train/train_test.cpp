// Ranks in the loop. The rest of it is tested through the program, from Python.
#include <numeric>

#include "dist/together.h"
#include "engine/cpu/cpu_backend.h"
#include "engine/random.h"
#include "tests/support/catch.h"
#include "tests/support/thread_ranks.h"
#include "tests/support/tiny_moco.h"
#include "train/stream_cache.h"

namespace tacit {
namespace {

TEST_CASE("the ranks of a machine share one cache, and each decodes a part of the images that stay on the device") {
  std::vector<uint8_t> pixels(size_t{30} * 48);
  std::iota(pixels.begin(), pixels.end(), 0);
  const auto images = make_dataset({4, 4}, pixels);
  const std::vector<ViewRecipe> views{{{4, 4}, CenterCrop{}}};
  const bool shared = GENERATE(true, false);
  std::array<StreamCache, 3> caches;
  testing::run_ranks(3, [&](Communicator& world) {
    Settings settings(device_settings());
    settings.inherit({{"device", "reference"}, {"without", shared ? "read-ahead" : "shared-cache"}}, "the test's");
    Observer silent;
    // Each brings a third of what the images need.
    caches.at(world.ranks().rank) =
        open_stream_cache(Session(settings, world, silent), *images, views, 10 * 48, 1 << 20);
  });
  for (const StreamCache& cache : caches) {
    REQUIRE(cache.resident == shared);
    for (int64_t index = 0; shared && index < 30; ++index) {
      const auto entry = cache.images->find(index);
      CHECK((entry && std::equal(entry->rgb, entry->rgb + 48, &pixels[48 * index])));
    }
  }
}

TEST_CASE("on the cpu, one rank with four groups and two ranks with two agree") {
  testing::TinyMoco moco{.steps = 5};  // A batch of 16 does not divide the queue of 40.
  moco.moco.bn_groups = 4;
  const auto run_on = [&](int ranks) {
    std::vector<testing::TinyResult> results(ranks);
    testing::run_ranks(ranks, [&](Communicator& world) {
      results[world.ranks().rank] = moco.run(*make_cpu_backend(world, {}), &world);
    });
    return results[0];
  };
  CHECK(largest_difference(run_on(2), run_on(1)) < 1e-3);
}

}  // namespace
}  // namespace tacit
