// Schedules, settings, files and neighbours. The program as a whole is tested from Python.
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <future>
#include <numeric>
#include <thread>

#include "dist/together.h"
#include "dist/watchdog.h"
#include "engine/cpu/cpu_backend.h"
#include "engine/host_memory.h"
#include "engine/random.h"
#include "tests/catch.h"
#include "tests/thread_ranks.h"
#include "tests/tiny_moco.h"
#include "train/evaluate/knn.h"
#include "train/recipes/moco.h"
#include "train/settings/config_file.h"
#include "train/storage/checkpoint.h"
#include "train/stream_cache.h"
#include "train/trainer.h"
#include "train/work_meter.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

struct ScratchFile {
  fs::path path = fs::temp_directory_path() / ("tacit-train-test-" + std::to_string(getpid()));
  ~ScratchFile() { unlink(path.c_str()); }

  void write(const std::string& bytes) const { std::ofstream(path, std::ios::binary) << bytes; }
  std::string read() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
};

Settings moco_settings(const SettingTexts& given = {}) {
  Settings settings(training_settings(moco_method()));
  for (const auto& [name, text] : given) settings.give(name, text);
  return settings;
}

RateSchedule schedule_of(const SettingTexts& given) {
  Settings settings = moco_settings(given);
  return moco_method().resolve(settings, {}, {}).schedule;  // 100 steps an epoch.
}

TEST_CASE("the memory at hand is the least that the machine and every cgroup above the process leave") {
  const fs::path root = fs::temp_directory_path() / ("tacit-cgroups-" + std::to_string(getpid()));
  const auto write = [&](const fs::path& file, const std::string& text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  CHECK(available_host_bytes(2, root) == 4000 * 1024);

  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "300000\n");
  write("sys/fs/cgroup/job/memory.current", "250000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 100000\ninactive_file 120000\nactive_file 30000\n");
  CHECK(available_host_bytes(1, root) == 200000);
  write("sys/fs/cgroup/job/memory.current", "999000\n");
  CHECK(available_host_bytes(1, root) == 0);

  // In a container of version 1, the group's own folder is the mount's top.
  write("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/name\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "500000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "150000\n");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50000\n");
  CHECK(available_host_bytes(4, root) == 100000);
  fs::remove_all(root);
}

TEST_CASE("running out of memory on one rank is that kind of error on all") {
  std::atomic<int> caught = 0;
  testing::run_ranks(2, [&](Communicator& world) {
    try {
      together(world, [&] {
        if (world.ranks().rank == 1) throw OutOfMemory("no room");
      });
    } catch (const OutOfMemory&) {
      ++caught;
    }
  });
  CHECK(caught == 2);
}

TEST_CASE("long work is shown with its time left, and short work is not") {
  WorkLines lines(3600);
  CHECK(!lines.line_for({"ranking", 10, 1000, 0.5}));
  CHECK(lines.line_for({"ranking", 100, 1000, 10}) == "ranking  100/1000  1m30s left");
  CHECK(!lines.line_for({"ranking", 200, 1000, 20}));
}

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

TEST_CASE("each recipe follows its published schedule") {
  const RateSchedule v1 = schedule_of({});
  CHECK(v1.at(0) == Approx(0.03));
  CHECK(v1.at(11999) == Approx(0.03));
  CHECK(v1.at(12000) == Approx(0.003));
  CHECK(v1.at(16000) == Approx(0.0003));

  const RateSchedule warm = schedule_of({{"batch", "1024"}});
  CHECK(warm.at(0) == Approx(0.03));
  CHECK(warm.at(200) == Approx(0.03 + 0.4 * 0.09));
  CHECK(warm.at(500) == Approx(0.12));

  const RateSchedule v2 = schedule_of({{"v2", "true"}, {"epochs", "3"}});
  CHECK(v2.at(100) == Approx(0.03 * 0.75));
  CHECK(v2.at(150) == Approx(0.015));

  const RateSchedule cifar = schedule_of({{"recipe", "cifar10"}, {"epochs", "3"}, {"batch", "512"}});
  CHECK(cifar.at(99) == Approx(0.06));
  CHECK(cifar.at(199) == Approx(0.06 * 0.75));
}

TEST_CASE("a schedule warms up into a cosine, drops where it is told to, or fits into fewer steps") {
  using enum RateSchedule::Decay;
  RateSchedule paws{cosine_after_warmup, 3.2, 30, 10, 10, 0.8, 0.032};
  CHECK(paws.at(0) == 0.8);
  CHECK(paws.at(50) == Approx(2));
  CHECK(paws.at(100) == 3.2);
  CHECK(paws.at(150) == Approx(0.032 + 3.168 * (1 + std::sqrt(0.5)) / 2));
  CHECK(paws.at(300) == Approx(0.032));
  paws.steps = 6;
  CHECK(paws.at(4) == Approx((3.2 + 0.032) / 2));

  RateSchedule probe{.decay = steps, .peak = 1, .epochs = 15, .steps_per_epoch = 2, .drops = {60, 70, 80, 90}};
  CHECK(std::vector{probe.at(17), probe.at(18), probe.at(21), probe.at(22), probe.at(24), probe.at(28)} ==
        std::vector{1., 0.1, 0.1, 0.01, 0.001, 0.0001});
  probe.drop_epochs = {5, 6};
  probe.drop_factor = 0.5;
  CHECK(std::vector{probe.at(9), probe.at(10), probe.at(29)} == std::vector{1., 0.5, 0.25});
  probe.decay = exponential;
  CHECK(probe.at(10) == 1);
  CHECK(probe.at(20) == Approx(std::sqrt(0.001)));
}

TEST_CASE("the default batch, queue, groups and image size suit the data") {
  const auto resolved = [](int images, ImageSize size, const SettingTexts& given) {
    Settings settings = moco_settings(given);
    const std::vector<uint8_t> pixels(size_t{3} * images * size.height * size.width);
    moco_method().resolve(settings, {.train = make_dataset(size, pixels)}, {});
    SettingTexts all = settings.identity();
    return all["batch"] + " " + all["queue"] + " " + all["bn-groups"] + " " + all["image-size"] + " " + all["stem"];
  };
  CHECK(resolved(200000, {1, 1}, {}) == "256 65536 8 1x1 small");
  CHECK(resolved(5000, {8, 6}, {}) == "256 2048 8 8x6 small");
  CHECK(resolved(100, {100, 150}, {}) == "96 96 3 96x96 large");
  CHECK(resolved(3, {500, 400}, {}) == "2 2 1 224x224 large");
  CHECK(resolved(5000, {8, 8}, {{"queue", "100"}, {"symmetric", "true"}}) == "48 100 2 8x8 small");
  CHECK(resolved(5000, {8, 8}, {{"batch", "175"}}) == "175 2048 5 8x8 small");
}

TEST_CASE_METHOD(ScratchFile, "configs are read as people save them, and flags override them") {
  write(
      GENERATE(as<std::string>(), "batch: 64.0\rweight_decay:\u00a01e-6\rsymmetric: on\rarch: resnet34\r",
               "batch: 64\nweight_decay: 1e-6\nsymmetric: yes\narch: resnet34\nepochs: 9\n",
               "\xEF\xBB\xBF# Mine\r\n\r\nbatch:   64 # small\r\nweight-decay: \"0.000001\"\r\nsymmetric: True\r\n"
               "arch: 'resnet34'\r\nepochs: 9",
               "{\n\t\"batch\": 64,\n\t\"weight-decay\": 1e-06,\n\t\"symmetric\": true,\n\t\"arch\": \"resnet34\"\n}"));
  Settings settings = moco_settings({{"epochs", "2"}});
  read_config_file(path, settings);
  CHECK(settings.integer("batch", 0) == 64);
  CHECK(settings.real("weight-decay", 0) == 1e-6);
  CHECK(settings.flag("symmetric"));
  CHECK(settings.text("arch") == "resnet34");
  CHECK(settings.integer("epochs", 0) == 2);
}

TEST_CASE_METHOD(ScratchFile, "a faulty config is refused with its line and the cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"lr: 0.1\nbacth: 64\n", "line 2: bacth is not a setting. The nearest is \"batch\"."},
      {"batch: 6.5\n", "line 1: batch is \"6.5\", and must be a whole number"},
      {"lr: 0,1\n", "line 1: lr is \"0,1\", and must be a number"},
      {"lr: nan\n", "must be a number"},
      {"bn_groups: 2\nbn-groups: 4\n", "line 2: bn-groups is set a second time"},
      {"\nbatch:\n", "line 2: batch must have one value"},
      {"precision: half\n", "must be one of auto, fp32, tf32, bf16, fp16"},
      {"# batch: 64\n", "holds no settings"},
      {"batch = 64\n", "line 1: expected settings"},
      {"batch: [64\n", "It must be YAML or JSON"},
      {"batch: 64\n---\nbatch: 32\n", "a second document"},
  }));
  write(text);
  Settings settings = moco_settings();
  CHECK_THROWS_WITH(read_config_file(path, settings), ContainsSubstring(message));
}

TEST_CASE_METHOD(ScratchFile, "a checkpoint with any byte changed or missing is refused, or reads the same") {
  const Checkpoint original{
      .method = "moco",
      .step = 12,
      .loss = 0.1 + 0.2,
      .settings = {{"arch", "resnet18"}},
      .data = "abc",
      .tuning = {{"0.conv", "3"}},
      .tensors = {{"w", Array::of<float>({2, 2}, {1, 2, 3, 4})}, {"n", Array::of<int32_t>({}, {5})}},
      .finished = true,
      .classes = {"100%25", "two\nlines", "", "not UTF-8 \xff"},
      .tally = {.steps = 2, .sums = {{"loss", 1e-320}}, .lowest_loss = {3, 0.7}, .highest_score = {1, 80.1}}};
  write_safetensors(path, Checkpoint(original).pack());
  const auto outcome = [&]() -> std::string {
    try {
      const Checkpoint c = Checkpoint::unpack(read_safetensors(path), path);
      const auto fields = [](const Checkpoint& of) {
        return std::tie(of.method, of.step, of.loss, of.settings, of.data, of.tuning, of.tensors, of.finished,
                        of.classes, of.tally);
      };
      return fields(c) == fields(original) ? "same" : "different";
    } catch (const InputError&) {
      return "refused";
    }
  };
  CHECK(outcome() == "same");
  const std::string bytes = read();
  for (size_t i = 0; i < bytes.size(); ++i) {
    CAPTURE(i);
    write(bytes.substr(0, i));
    REQUIRE(outcome() == "refused");
    for (const int bit : {0, 3, 7}) {
      std::string changed = bytes;
      changed[i] = static_cast<char>(changed[i] ^ (1 << bit));
      write(changed);
      REQUIRE(outcome() != "different");
    }
  }
}

TEST_CASE("the tally averages each epoch, and remembers the first of the best") {
  EpochTally tally;
  int64_t epoch = 0;
  for (const double mean : {5, 3, 3, 4}) {
    for (const double loss : {mean - 1, mean + 1}) tally.add({{"loss", loss}});
    CHECK(tally.means({{"loss", 0}}) == Figures{{"loss", mean}});
    tally.end_epoch(++epoch);
    tally.add_score(epoch, mean);
  }
  CHECK(tally.lowest_loss == EpochTally::Best{2, 3});
  CHECK(tally.highest_score == EpochTally::Best{1, 5});
}

TEST_CASE("the watchdog waits for long work, and names the live rank that holds up a step") {
  const int stuck = GENERATE(0, 2);
  std::promise<std::string> alarm;
  const std::shared_future<std::string> reason = alarm.get_future();
  testing::run_ranks(3, [&](Communicator& ranks) {
    Watchdog world(ranks, 1, [&](const std::string& text) {
      if (!text.empty()) alarm.set_value(text);
    });
    if (world.ranks().rank == 1) std::this_thread::sleep_for(std::chrono::seconds(2));
    barrier(world);
    world.set_step(6);
    world.expect_progress(true);
    if (world.ranks().rank == stuck) reason.wait_for(std::chrono::seconds(60));
    barrier(world);
  });
  REQUIRE(reason.wait_for(std::chrono::seconds(0)) == std::future_status::ready);
  CHECK_THAT(reason.get(), ContainsSubstring("rank " + std::to_string(stuck) + " has been stuck for 1 s"));
  CHECK_THAT(reason.get(), ContainsSubstring("at step 7"));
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
    Settings settings = moco_settings({{"device", device}});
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

TEST_CASE("the ranks of a machine share one cache, and each decodes a part of the images that stay on the device") {
  std::vector<uint8_t> pixels(size_t{30} * 48);
  std::iota(pixels.begin(), pixels.end(), 0);
  const auto images = make_dataset({4, 4}, pixels);
  const std::vector<ViewRecipe> views{{{4, 4}, CenterCrop{}}};
  const bool shared = GENERATE(true, false);
  std::array<StreamCache, 3> caches;
  testing::run_ranks(3, [&](Communicator& world) {
    Settings settings = moco_settings({{"device", "reference"}, {"without", shared ? "read-ahead" : "shared-cache"}});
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
