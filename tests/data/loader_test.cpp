// What makes a batch, and what must not. Formats, sources and augmentations are compared with their peers in test_*.py.
#include <hwy/targets.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "data/loader.h"
// jpeglib.h needs FILE first.
#include <jpeglib.h>

#include "data/cache_filling.h"
#include "data/class_sampler.h"
#include "data/permutation.h"
#include "data/sources/label_files.h"
#include "engine/error.h"
#include "kernels/ops/views.h"
#include "tests/data/plans.h"
#include "tests/support/catch.h"

namespace tacit::test {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<uint8_t>;

std::string encode_jpeg(ImageSize size, Random& random) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  Bytes file(size.rgb_bytes() + 4096), row(size_t{3} * size.width);
  uint8_t* start = file.data();
  unsigned long length = file.size();
  jpeg_mem_dest(&jpeg, &start, &length);
  jpeg.image_height = size.height;
  jpeg.image_width = size.width;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < size.height; ++y) {
    for (size_t i = 0; i < row.size(); ++i) row[i] = static_cast<uint8_t>(i % 3 * i + y + random.below(60));
    uint8_t* rows = row.data();
    jpeg_write_scanlines(&jpeg, &rows, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return {start, start + length};
}

// JPEG files of many sizes. Those in `bad` are in turn truncated near their end, empty, and text.
class Folder {
 public:
  explicit Folder(int count, const std::set<int>& bad = {})
      : path_(fs::temp_directory_path() / ("tacit-loader-test-" + std::to_string(getpid()))) {
    fs::create_directories(path_);
    Random random(0, "folder");
    for (int i = 0, spoilt = 0; i < count; ++i) {
      std::string file = encode_jpeg({20 + 37 * i % 200, 20 + 53 * i % 260}, random);
      if (bad.contains(i))
        file = std::array<std::string, 3>{file.substr(0, file.size() - 30), "", "text"}[spoilt++ % 3];
      std::ofstream(path_ / (std::to_string(100 + i) + ".jpg"), std::ios::binary) << file;
    }
  }
  ~Folder() { fs::remove_all(path_); }

  std::shared_ptr<const Dataset> open() const { return open_dataset(path_).train; }

 private:
  fs::path path_;
};

std::shared_ptr<const Dataset> classes_of_sizes(const std::vector<int>& sizes) {
  std::vector<int> labels;
  std::vector<std::string> names;
  for (const int size : sizes) {
    labels.insert(labels.end(), size, static_cast<int>(names.size()));
    names.push_back(std::to_string(names.size()));
  }
  return make_dataset({1, 1}, Bytes(3 * labels.size()), labels, names);
}

LoaderOptions two_views(int64_t batch) {
  return {.views = {moco_v2_view({16, 16}), moco_v2_view({9, 12})}, .batch = batch, .seed = 5};
}

void render_on_cpu(const op::RenderViews& op) {
  std::vector<std::byte> scratch(cpu::scratch_bytes(op));
  cpu::run(op, scratch.data());
}

struct Step {
  std::vector<Bytes> views;
  std::vector<int64_t> indices;
  bool operator==(const Step&) const = default;
};

// Whole batches, put together from every rank's share, and rendered here if the loader only plans.
std::vector<Step> load(const std::shared_ptr<const Dataset>& dataset, LoaderOptions options, int steps) {
  std::vector<Step> result(steps, {std::vector<Bytes>(options.views.size())});
  for (int rank = 0; rank < options.ranks.count; ++rank) {
    options.ranks.rank = rank;
    Loader loader(dataset, options);
    for (Step& step : result) {
      const Batch& batch = loader.next();
      REQUIRE(batch.pixels.size() <= options.pixels_capacity());
      step.indices.insert(step.indices.end(), batch.indices.begin(), batch.indices.end());
      for (size_t i = 0; i < batch.views.size(); ++i) {
        step.views[i].insert(step.views[i].end(), batch.views[i].begin(), batch.views[i].end());
      }
      for (size_t i = 0; i < batch.plans.size(); ++i) {
        const auto source = options.resident ? options.cache->contents() : batch.pixels;
        Bytes pixels(source.begin(), source.end());
        std::vector<ViewPlan> plans(batch.plans[i].begin(), batch.plans[i].end());
        const ImageSize size = options.views[i].size;
        const size_t start = step.views[i].size();
        step.views[i].resize(start + plans.size() * size.rgb_bytes());
        render_on_cpu({std::ssize(plans),
                       size.height,
                       size.width,
                       {{pixels.data()}},
                       {{plans.data()}},
                       {{&step.views[i][start]}}});
      }
    }
  }
  return result;
}

}  // namespace

TEST_CASE("the CPU's views match the reference with every instruction set") {
  const auto size = GENERATE(ImageSize{1, 1}, ImageSize{3, 5}, ImageSize{28, 28}, ImageSize{37, 70});
  RenderCase render(size);
  Bytes expected, views;
  reference::run(render.op(expected));
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    CAPTURE(size.height, size.width, hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    render_on_cpu(render.op(views));
    hwy::SetSupportedTargetsForTest(0);
    // A resized value that is a tie may round either way, and three factors of up to 1.8 then widen that level.
    CHECK(difference(views, expected).largest <= 6);
    CHECK(difference(views, expected).share < 0.01);
  }
}

TEST_CASE("a permutation has each value once, can be inverted, and favours no order") {
  for (const int64_t count : {1, 2, 5, 64, 65, 1000}) {
    const Permutation order(count, Random(1, "test"));
    std::set<int64_t> values;
    for (int64_t i = 0; i < count; ++i) {
      values.insert(order[i]);
      REQUIRE(order.position_of(order[i]) == i);
    }
    CHECK(std::ssize(values) == count);
    CHECK(*values.rbegin() == count - 1);
  }
  std::map<int64_t, int> orders;
  for (int seed = 0; seed < 24000; ++seed) {
    const Permutation order(4, Random(seed, "test"));
    ++orders[16 * order[0] + 4 * order[1] + order[2]];
  }
  double chi_squared = 0;
  for (const auto& [order, count] : orders) chi_squared += (count - 1000.0) * (count - 1000.0) / 1000;
  CHECK(orders.size() == 24);
  CHECK(chi_squared < 49.7);  // The 99.9th percentile, with 23 degrees of freedom.
}

TEST_CASE("a batch depends on the seed and the step alone") {
  const Folder folder(26, {3, 11, 12});
  const auto dataset = folder.open();
  LoaderOptions options = two_views(8);
  const auto expected = load(dataset, options, 10);

  SECTION("not on threads") { options.threads = 3; }
  SECTION("not on ranks") { options.ranks.count = 4; }
  SECTION("not on a cache that is cold, then warm") { options.cache_bytes = 1 << 24; }
  SECTION("not on a cache that fills") {
    options.cache_bytes = 60'000;
    options.threads = 2;
  }
  SECTION("not on who renders, nor on whether the data set is resident") {
    options.plans_only = true;
    options.threads = 2;
    const size_t budget = GENERATE(1, 60'000, 1 << 24);
    options.cache = std::make_shared<ImageCache>(dataset->size(), budget);
    options.resident = fill_cache(*options.cache, *dataset, options.views, budget, 2, {0, 2}) &&
                       fill_cache(*options.cache, *dataset, options.views, budget, 2, {1, 2});
    CHECK(options.resident == (budget == 1 << 24));
  }
  SECTION("not on how far it works and reads ahead") {
    options.threads = 3;
    options.reading_threads = GENERATE(1, 5);
    options.ahead_bytes = GENERATE(0, 1 << 20);
    options.cache_bytes = 60'000;
    options.ranks.count = 2;
  }
  CHECK((load(dataset, options, 10) == expected));

  options.first_step = 4;
  CHECK((load(dataset, options, 1)[0] == expected[4]));
  options.seed += 1;
  CHECK_FALSE((load(dataset, options, 1)[0] == expected[4]));
}

// Counts its reads, and holds up those of one image.
class SlowDisk final : public Dataset {
 public:
  SlowDisk(std::shared_ptr<const Dataset> files, int64_t stalled) : files_(std::move(files)), stalled_(stalled) {}

  int64_t size() const override { return files_->size(); }
  int label(int64_t index) const override { return files_->label(index); }
  const std::vector<std::string>& classes() const override { return files_->classes(); }
  std::string name(int64_t index) const override { return files_->name(index); }
  ImageSize typical_size() const override { return files_->typical_size(); }
  uint64_t fingerprint() const override { return 0; }
  bool decoded() const override { return false; }

  StoredImage read(int64_t index, ReusedBuffer& buffer) const override {
    if (index == stalled_) released.wait(false);
    ++reads;
    return files_->read(index, buffer);
  }

  // Whether there are so many within a minute.
  bool reaches(int64_t count) const {
    for (int naps = 0; naps < 60'000 && reads < count; ++naps)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return reads >= count;
  }

  mutable std::atomic<int64_t> reads = 0;
  std::atomic<bool> released = false;

 private:
  std::shared_ptr<const Dataset> files_;
  int64_t stalled_;
};

TEST_CASE("a slow file stops neither the reading of others nor the batches that fit the look-ahead") {
  const Folder folder(40);
  const auto disk = std::make_shared<SlowDisk>(folder.open(), 0);
  LoaderOptions options{.views = {{{8, 8}, CenterCrop{}}}, .batch = 4, .training = false, .threads = 2};
  int64_t expected = 39;
  SECTION("files") { options.reading_threads = 2; }
  SECTION("batches") {
    options.ahead_bytes = size_t{6} * 4 * 8 * 8 * 3;
    expected = 7 * 4 - 1;
  }
  Loader loader(disk, options);
  CHECK(disk->reaches(expected));
  CHECK(disk->reads == expected);
  disk->released = true;
  disk->released.notify_all();
  for (int64_t step = 0; step < 10; ++step) CHECK(loader.next().indices[3] == 4 * step + 3);
  CHECK(disk->reads == 40);
}

TEST_CASE("pixels that a device reads stay as they are for one more batch") {
  const Folder folder(26);
  const auto disk = std::make_shared<SlowDisk>(folder.open(), -1);
  LoaderOptions options = two_views(4);
  options.plans_only = true;
  std::set<const void*> lent;
  options.allocate_pixels = [&](size_t bytes) {
    const std::shared_ptr<std::byte> memory(new std::byte[bytes], std::default_delete<std::byte[]>());
    lent.insert(memory.get());
    return memory;
  };
  Loader loader(disk, options);
  std::span<const uint8_t> before;
  Bytes copy;
  for (int64_t step = 0; step < 8; ++step) {
    const std::span<const uint8_t> pixels = loader.next().pixels;
    REQUIRE(disk->reaches(4 * (step + 3)));  // It has worked as far ahead as it may.
    CHECK(lent.contains(pixels.data()));
    CHECK(std::ranges::equal(before, copy));
    before = pixels;
    copy.assign(pixels.begin(), pixels.end());
  }
}

TEST_CASE("an epoch has each image once, in a new order, with views drawn anew") {
  const auto dataset = make_dataset({4, 4}, [] {
    Bytes pixels(size_t{22} * 48);
    for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<uint8_t>(i % 48 * 5);
    return pixels;
  }());
  LoaderOptions options = two_views(10);
  options.views[1] = options.views[0];
  const auto steps = load(dataset, options, 4);
  for (const int first : {0, 2}) {
    std::set<int64_t> seen(steps[first].indices.begin(), steps[first].indices.end());
    seen.insert(steps[first + 1].indices.begin(), steps[first + 1].indices.end());
    CHECK(seen.size() == 20);
  }
  CHECK(steps[0].indices != steps[2].indices);
  // All the images are alike, so only the draws tell these apart.
  CHECK((steps[0].views[0] != steps[0].views[1]));
  CHECK((steps[0].views[0] != steps[2].views[0]));
}

TEST_CASE("one pass keeps every image in its row, and blanks the unreadable and the padding") {
  const Folder folder(7, {2});
  LoaderOptions options{.views = {{{8, 8}, CenterCrop{}}}, .batch = 4, .ranks = {0, 2}, .training = false};
  options.plans_only = GENERATE(false, true);
  const auto steps = load(folder.open(), options, 2);
  CHECK(steps[0].indices == std::vector<int64_t>{0, 1, -1, 3});
  CHECK(steps[1].indices == std::vector<int64_t>{4, 5, 6, -1});
  for (const Step& step : steps) {
    for (int row = 0; row < 4; ++row) {
      const bool blank = std::ranges::max(std::span(step.views[0]).subspan(size_t{192} * row, 192)) == 0;
      CHECK(blank == (step.indices[row] < 0));
    }
  }
  CHECK_THROWS_AS(load(folder.open(), options, 3), std::out_of_range);
}

TEST_CASE("an unreadable image is replaced, and named once over all ranks and epochs") {
  const Folder folder(18, {0, 7, 8});
  LoaderOptions options = two_views(4);
  options.ranks.count = GENERATE(1, 2, 4);
  options.first_step = GENERATE(0, 6);
  if (GENERATE(false, true)) options.sampler = [](int64_t step, int64_t row) { return (step + row / 3) % 18; };
  std::multiset<std::string> reports;
  options.on_unreadable = [&](const std::string& name, const std::string& reason) {
    reports.insert(fs::path(name).filename().string() + ": " + reason.substr(0, 18));
  };
  for (const Step& step : load(folder.open(), options, 24)) {
    for (const int64_t index : step.indices) REQUIRE((index > 0 && index != 7 && index != 8));
  }
  CHECK(reports == std::multiset<std::string>{"100.jpg: the file is trunca", "107.jpg: the file is empty",
                                              "108.jpg: it is not an image"});
}

TEST_CASE("a step has no class twice, and a round has each once") {
  const int classes = GENERATE(2, 7, 12, 40);
  const auto dataset = classes_of_sizes(std::vector<int>(classes, 3));
  for (int per_step = 1; per_step <= std::min(classes, 12); ++per_step) {
    CAPTURE(classes, per_step);
    const ClassSampler sampler(*dataset, {.classes = per_step, .images = 1}, 3);
    std::vector<int> drawn;
    for (int step = 0; step < 3 * classes; ++step) {
      for (int row = 0; row < per_step; ++row) drawn.push_back(dataset->label(sampler(step, row)));
      REQUIRE(std::ssize(std::set(drawn.end() - per_step, drawn.end())) == per_step);
    }
    for (auto round = drawn.begin(); round != drawn.end(); round += classes) {
      REQUIRE(std::ssize(std::set(round, round + classes)) == classes);
    }
    if (classes == 40) CHECK_FALSE(std::equal(drawn.begin(), drawn.begin() + 40, drawn.begin() + 40));
  }
}

TEST_CASE("shards share classes and split their images, or have classes of their own") {
  const std::vector<int> sizes{500, 20, 1, 9, 8};
  const auto dataset = classes_of_sizes(sizes);
  const ClassBatch batch{.classes = 2, .images = 4, .shards = 2, .disjoint = GENERATE(false, true)};
  const ClassSampler sampler(*dataset, batch, 1);
  std::set<int64_t> ever;
  for (int step = 0; step < 2000; ++step) {
    std::map<int, std::set<int64_t>> images;
    for (int row = 0; row < batch.rows(); ++row) {
      const int64_t image = sampler(step, row);
      const int label = sampler.class_at(step, row % 2 + (batch.disjoint ? row / 8 * 2 : 0));
      if (dataset->label(image) != label) FAIL("row " << row << " of step " << step << " has the wrong class");
      images[label].insert(image);
      ever.insert(image);
    }
    REQUIRE(std::ssize(images) == batch.distinct_classes());
    for (const auto& [label, drawn] : images)
      REQUIRE(std::ssize(drawn) == std::min(sizes[label], batch.disjoint ? 4 : 8));
  }
  CHECK(std::ssize(ever) == dataset->size());
  CHECK_THROWS_AS(ClassSampler(*classes_of_sizes({3, 0, 3}), {.classes = 2, .images = 1}, 0), std::invalid_argument);
}

TEST_CASE("a draw of labels is balanced, and grows with its count") {
  const auto dataset = classes_of_sizes({500, 20, 1});
  const std::vector<int64_t> five = draw_per_class(*dataset, 5, 0);
  const auto members = members_of_classes(*subset(dataset, five));
  CHECK(std::vector{members[0].size(), members[1].size(), members[2].size()} == std::vector<size_t>{5, 5, 1});
  CHECK(std::ranges::includes(draw_per_class(*dataset, 9, 0), five));
  CHECK(draw_per_class(*dataset, 5, 1) != five);
}

TEST_CASE("too many unreadable images stop the run") {
  const Folder folder(20, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  LoaderOptions options = two_views(4);
  CHECK_THROWS_WITH(load(folder.open(), options, 5), ContainsSubstring("more than 10% of the 20 images"));
  options.max_unreadable_share = 0.55;
  CHECK_NOTHROW(load(folder.open(), options, 5));
  options.max_unreadable_share = 0;
  CHECK_THROWS_AS(load(folder.open(), options, 3), InputError);
}

TEST_CASE("data that vanishes stops the run") {
  const auto dataset = Folder(4).open();
  CHECK_THROWS_WITH(load(dataset, two_views(4), 1), ContainsSubstring("Is the data still there?"));
}

TEST_CASE("a fixed threshold solarises every level from it up") {
  Random random(0, "solarise");
  const ViewPlan plan = draw_view({{8, 8}, RandomCrop{0.2}, 0, {Solarize{1, 100}}}, {16, 16}, 1, random).plan;
  for (int level = 0; level < 256; ++level) CHECK(plan.solarize(level) == (level < 100 ? level : 255 - level));
}

TEST_CASE("a recipe that no plan can express is refused") {
  const auto refused = [](const ViewRecipe& recipe) { CHECK_THROWS_AS(validate(recipe), std::invalid_argument); };
  refused({{8, 8}, RandomCrop{0.2}, 0, {Blur{1}, Grey{1}}});
  refused({{8, 8}, RandomCrop{0.2}, 0, {Blur{1, 1, 3}}});
  refused({{8, 8}, RandomCrop{0.2}, 0, {ColorJitter{}, ColorJitter{}}});
  refused({{8, 8}, RandomCrop{0.2}, 0, {Equalize{1}, Solarize{1}}});
  refused({{8, 8}, WholeImage{-1}});
  refused({{8, 8}, RandomCrop{0}});
  refused({{0, 8}, CenterCrop{}});
}

}  // namespace tacit::test
