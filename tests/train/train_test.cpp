// Ranks in the loop. The rest of it is tested through the program, from Python.
#include <numeric>

#include "dist/together.h"
#include "engine/cpu/cpu_backend.h"
#include "engine/ops.h"
#include "engine/random.h"
#include "tests/support/catch.h"
#include "tests/support/thread_ranks.h"
#include "tests/support/tiny_moco.h"
#include "train/step_inputs.h"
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
      CHECK((entry && std::equal(entry->pixels, entry->pixels + 48, &pixels[48 * index])));
    }
  }
}

TEST_CASE("a stream that repeats the first shows its crops at another size, and a table's rows follow the images") {
  // Red tells the image, and green and blue the place in it.
  std::vector<uint8_t> pixels;
  std::vector<float> reds;
  for (int image = 0; image < 12; ++image) {
    reds.push_back(20.F * static_cast<float>(image));
    for (int at = 0; at < 32 * 32; ++at) {
      for (const int value : {20 * image, 8 * (at / 32), 8 * (at % 32)}) pixels.push_back(static_cast<uint8_t>(value));
    }
  }
  const auto images = make_dataset({32, 32}, pixels);
  const auto stream = [&](int side, bool repeats) {
    return Stream{
        .images = images, .views = {{{side, side}, RandomCrop{0.1}, 0.5}}, .batch = 6, .repeats_first = repeats};
  };
  Settings settings(joined({device_settings(), loader_settings()}));
  settings.give_flag("device", "reference");
  SingleProcess alone;
  Observer silent;
  const Session session(settings, alone, silent);
  Graph graph;
  StepInputs inputs(graph, session, {stream(8, false), stream(16, true), stream(16, false)}, 0, {});
  const auto mean_colour = [&](int of) {
    return mean_pool(standardize(inputs.views(of)[0], {{0, 0, 0}, {1, 1, 1}}, DType::f32)) * 255;
  };
  const auto farthest = [](const Tensor& x) { return sqrt(max((x * x).reshaped({x.count()}), 0)); };
  const Array table = Array::of({12, 1}, reds);
  const Tensor first = mean_colour(0);
  Program program(graph,
                  {farthest(first - mean_colour(1)), farthest(first - mean_colour(2)),
                   farthest(slice(first, 1, 0, 1) - inputs.rows_of(table))},
                  *session.backend, session.program);
  for (int step = 0; step < 3; ++step) {
    program.launch(inputs.next());
    const std::vector<Array> levels = program.collect();
    CHECK(levels[0].values<double>()[0] < 2);
    CHECK(levels[1].values<double>()[0] > 20);
    CHECK(levels[2].values<double>()[0] < 1e-3);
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
