// Views of bands, against those of RGB and against loops in double precision.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "data/band_statistics.h"
#include "data/loader.h"
#include "data/sources/image_list.h"
#include "tests/support/catch.h"

namespace tacit::test {
namespace {

// Images of noise, in memory. Band b lies within 1000 samples above 200 b.
struct BandImages {
  BandImages(int count, ImageSize size, int bands) : samples(count * size.pixels() * bands) {
    Random random(0, "bands");
    for (size_t i = 0; i < samples.size(); ++i) samples[i] = random.below(1000) + 200 * (i % bands);
    const std::span bytes(reinterpret_cast<const uint8_t*>(samples.data()), 2 * samples.size());
    std::vector<ListedImage> listed;
    listed.reserve(count);
    for (size_t i = 0, each = bytes.size() / count; i < static_cast<size_t>(count); ++i) {
      listed.emplace_back(BareImage{size, bytes.subspan(i * each, each), {bands, false, SampleType::u16}});
    }
    data = open_image_list(listed, "images", default_max_megapixels);
    format = {std::vector<int>(bands), bands, {{0, 4095}}};
    std::iota(format.bands.begin(), format.bands.end(), 0);
  }

  std::vector<uint16_t> samples;
  DatasetPtr data;
  PixelFormat format;
};

std::vector<float> levels_of(std::span<const uint8_t> views) {
  std::vector<float> levels(views.size() / sizeof(float));
  std::memcpy(levels.data(), views.data(), views.size());
  return levels;
}

std::vector<float> first_levels(const DatasetPtr& data, LoaderOptions options) {
  return levels_of(Loader(data, std::move(options)).next().views.front());
}

TEST_CASE("any three bands are cropped, resized, shifted, mirrored and blurred as RGB is") {
  const auto crop = GENERATE(values<decltype(ViewRecipe::crop)>({RandomCrop{0.1}, WholeImage{3}, CenterCrop{0.8}}));
  const auto [size, filter] = GENERATE(table<ImageSize, ResizeFilter>(
      {{{9, 14}, ResizeFilter::fast}, {{50, 41}, ResizeFilter::fast}, {{20, 20}, ResizeFilter::bicubic}}));
  constexpr ImageSize stored{45, 70};
  constexpr int count = 8;
  std::vector<uint8_t> rgb(count * stored.rgb_bytes());
  Random random(0, "rgb");
  std::ranges::generate(rgb, [&] { return 64 + random.below(128); });  // No overshoot is clipped between the passes.
  const DatasetPtr data = make_dataset(stored, rgb);

  const ViewRecipe recipe{size, crop, 0.5, {Blur{0.5}}, filter};
  Loader pictures(data, {.views = {recipe}, .batch = count});
  const std::span<const uint8_t> expected = pictures.next().views.front();
  const std::vector<int> picks{2, 0, 0, 1, 2};
  const std::vector<float> levels = first_levels(data, {.views = {in_format(recipe, {picks, 3})}, .batch = count});
  REQUIRE(levels.size() == expected.size() / 3 * picks.size());
  double worst = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    worst = std::max(worst, std::abs(255. * levels[i] - expected[i / picks.size() * 3 + picks[i % picks.size()]]));
  }
  CHECK(worst < 1.5);  // The picture is rounded when it is reduced, when it is resized and when it is blurred.
}

TEST_CASE("a view keeps all twelve bits of every band, and a gain scales each band as a whole") {
  constexpr int count = 64, bands = 13;
  constexpr ImageSize size{6, 5};
  const BandImages images(count, size, bands);
  const ViewRecipe plain{size, WholeImage{}};
  const auto in_order = [&](const ViewRecipe& view) {
    return first_levels(images.data, {.views = {view}, .batch = count, .training = false});
  };
  const std::vector<float> levels = in_order(in_format(plain, images.format));
  CHECK(std::ranges::equal(levels, images.samples, {}, [](float level) { return std::lround(4095 * level); }));

  ViewRecipe jittered = plain;
  jittered.effects = {ColorJitter{1, 0.05, 0.9, 0.9, 0.4}, Grey{1}, Solarize{1}, Equalize{1}};
  std::vector<double> reach(bands, 1);
  reach.back() = 0;
  const std::vector<float> gained = in_order(in_format(jittered, images.format, reach));
  std::vector<double> gains, apart;
  for (int64_t first = 0; first < std::ssize(levels); first += size.pixels() * bands) {
    const auto gain = [&](int64_t i) { return gained[first + i] / levels[first + i]; };
    for (int64_t i = 0; i < size.pixels() * bands; ++i) {
      if (i % bands > 0) REQUIRE(std::abs(gain(i) - gain(i % bands)) < 1e-5);  // Band 0 may hold zeros.
    }
    CHECK(gain(bands - 1) == 1);
    gains.push_back(gain(1));
    apart.push_back(std::abs(gain(1) - gain(2)));
  }
  CHECK((0.9 <= std::ranges::min(gains) && std::ranges::min(gains) < 0.94));
  CHECK((1.06 < std::ranges::max(gains) && std::ranges::max(gains) <= 1.1));
  CHECK((0.06 < std::ranges::max(apart) && std::ranges::max(apart) <= 0.1));
}

TEST_CASE("neither ranks, threads nor the cache change a view of bands") {
  const BandImages images(12, {40, 33}, 5);
  LoaderOptions options{.views = {in_format(moco_v2_view({8, 8}), images.format)}, .batch = 12, .seed = 3};
  const std::vector<float> whole = first_levels(images.data, options);
  options.threads = 3;
  options.cache = std::make_shared<ImageCache>(12, 1 << 20);
  for (const char* cache : {"cold", "warm"}) {
    std::vector<float> joined;
    for (int rank = 0; rank < 2; ++rank) {
      options.ranks = {rank, 2};
      std::ranges::copy(first_levels(images.data, options), std::back_inserter(joined));
    }
    CAPTURE(cache);
    CHECK(joined == whole);
    CHECK(!options.cache->contents().empty());
  }
}

TEST_CASE("each band's statistics are those of its levels") {
  constexpr int bands = 4;
  const BandImages images(10, {7, 9}, bands);
  const std::vector<BandMoments> moments = measure_bands(*images.data, images.format, 3);
  const double count = static_cast<double>(images.samples.size()) / bands;
  for (size_t band = 0; band < bands; ++band) {
    double mean = 0, variance = 0;
    for (size_t i = band; i < images.samples.size(); i += bands) mean += images.samples[i] / 4095. / count;
    for (size_t i = band; i < images.samples.size(); i += bands) {
      variance += std::pow(images.samples[i] / 4095. - mean, 2) / count;
    }
    CHECK(std::abs(moments[band].mean - mean) < 1e-5);
    CHECK(std::abs(moments[band].deviation - std::sqrt(variance)) < 1e-5);
  }
}

}  // namespace
}  // namespace tacit::test
