// Each sampled image says what it spans without its hot pixels and no-data. The data set's range is what the images
// that are not odd span together, made a customary or a round one.
#include "data/pixel_range.h"

#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "data/decoder.h"
#include "data/parallel.h"
#include "data/samples.h"
#include "engine/random.h"
#include "io/text.h"

namespace tacit {
namespace {

constexpr int64_t most_range_images = 96, least_range_images = 8;

// Empty until it is given a value. NaN is none.
struct Extent {
  double low = HUGE_VAL, high = -HUGE_VAL;

  bool empty() const { return low > high; }
  double span() const { return empty() ? 0 : high - low; }
  bool holds(double value) const { return value >= low && value <= high; }
  bool holds(const Extent& other) const { return other.low >= low && other.high <= high; }
  void add(double value) { add(Extent{value, value}); }
  void add(const Extent& other) { low = std::min(low, other.low), high = std::max(high, other.high); }
  // With that many spans more on each side.
  Extent fence(double spans) const { return {low - spans * span(), high + spans * span()}; }
};

// The i-th of `count` places that are spread over `total`. They are jittered, so as to fall in step with no pattern.
int64_t spread_place(int64_t i, int64_t count, int64_t total) {
  const int64_t begin = i * total / count, end = (i + 1) * total / count;
  return begin + static_cast<int64_t>(mix_bits(i + 1) % (end - begin));
}

std::vector<int64_t> spread_over(int64_t total, int64_t most) {
  std::vector<int64_t> places(std::min(total, most));
  for (int64_t i = 0; i < std::ssize(places); ++i) places[i] = spread_place(i, std::ssize(places), total);
  return places;
}

// `share` of the way through `values`, which are reordered.
double quantile_of(std::vector<double>& values, double share) {
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

// ---- One band of one image ----

// The largest float, netCDF's 9.97e36, or NumPy's 1e20.
bool is_huge_filler(double value) { return std::abs(value) >= 1e30 || static_cast<float>(value) == 1e20F; }

// The values that programs write for "no data" without saying so.
bool is_usual_filler(double value) {
  const double size = std::abs(value);
  if (size < 999) return value == 0;
  return size == 999 || size == 9999 || size == 99999 || size == 999999 || size == 32767 || value == -32768 ||
         value == 65535 || size == 2147483647 || value == -2147483648.0 || value == 4294967295 || is_huge_filler(value);
}

struct BandSurvey {
  std::vector<double> values;  // A sample, and the extremes, without the fillers.
  std::set<double> fillers;    // What may mean "no data". Only the whole data set can tell.
  int64_t sampled = 0, zeros = 0;
  Extent core;  // What more than lone pixels reach.
  double median = 0;
};

// A negative minimum that recurs may be a filler too. NaN if there is none.
double recurring_minimum(const std::vector<double>& values) {
  Extent extent;
  for (const double value : values) extent.add(value);
  return extent.low < 0 && extent.span() > 0 && std::ranges::count(values, extent.low) >= 4 ? extent.low : NAN;
}

std::vector<double> values_at(const formats::Samples& samples, size_t band, std::span<const int64_t> places) {
  formats::SampleRows rows(samples);
  std::vector<double> values;
  std::span<const double> row;
  int64_t y = -1;
  for (const int64_t place : places) {
    if (place / samples.size.width != y) {
      y = place / samples.size.width;
      rows.go_to(static_cast<int>(y));
      row = rows.values(band);
    }
    if (const double value = row[place % samples.size.width]; !std::isnan(value)) values.push_back(value);
  }
  return values;
}

// A hot or dead pixel stands alone, or in a line, while the smallest spot that a lens makes covers 2 x 2 pixels. So
// the core reaches the brightest value that some 2 x 2 block has throughout, and the darkest.
BandSurvey survey_band(const formats::Samples& samples, size_t band, std::span<const int64_t> places) {
  BandSurvey survey{values_at(samples, band, places)};
  survey.sampled = std::ssize(survey.values);
  survey.zeros = std::ranges::count(survey.values, 0.0);
  const double minimum = recurring_minimum(survey.values);
  const auto is_filler = [&](double value) { return value == minimum || is_usual_filler(value); };
  std::erase_if(survey.values, [&](double value) {
    if (is_filler(value)) survey.fillers.insert(value);
    return is_filler(value);
  });

  formats::SampleRows rows(samples);
  constexpr Extent unknown{-HUGE_VAL, HUGE_VAL};           // A block that has such a pixel reaches nothing.
  std::vector<Extent> above(samples.size.width, unknown);  // Of each pixel and the one to its left.
  Extent extremes;
  for (int y = 0; y < samples.size.height; ++y) {
    rows.go_to(y);
    Extent left = unknown, *pair_above = above.data();
    for (const double value : rows.values(band)) {
      const bool known = !std::isnan(value) && !is_filler(value);
      if (known) extremes.add(value);
      Extent pair = std::exchange(left, known ? Extent{value, value} : unknown);
      pair.add(left);
      Extent block = std::exchange(*pair_above++, pair);
      block.add(pair);
      survey.core.add(Extent{block.high, block.low});
    }
  }
  if (extremes.empty()) return survey;
  survey.values.insert(survey.values.end(), {extremes.low, extremes.high});
  for (const double share : {0.05, 0.95}) survey.core.add(quantile_of(survey.values, share));  // Noise has no blocks.
  survey.median = quantile_of(survey.values, 0.5);
  return survey;
}

// ---- One band of the data set ----

// An image is odd if it goes far beyond nine tenths of them. Several that do so only in spots are not.
Extent core_of_usual_images(const std::vector<BandSurvey>& images) {
  constexpr size_t too_few = 4, several = 3;
  std::vector<double> lows, highs;
  Extent all;
  for (const BandSurvey& image : images) {
    lows.push_back(image.core.low), highs.push_back(image.core.high);
    all.add(image.core);
  }
  if (lows.size() <= too_few) return all;
  const double share = std::max(0.1, 1.0 / static_cast<double>(lows.size() - 1));
  const Extent bulk{quantile_of(lows, share), quantile_of(highs, 1 - share)};
  if (bulk.span() == 0) return all;

  Extent core = bulk, spots;
  size_t spotted = 0;
  for (const BandSurvey& image : images) {
    if (bulk.fence(2).holds(image.core)) {
      core.add(image.core);
    } else if (bulk.holds(image.median)) {
      spots.add(image.core), ++spotted;
    }
  }
  if (spotted >= several) core.add(spots);
  return core;
}

struct BandExtent {
  Extent core, whole;          // The whole takes in the lone pixels that lie near the core.
  std::vector<double> values;  // The sampled ones that lie in the whole.
};

BandExtent extent_of_band(std::vector<BandSurvey> images) {
  std::set<double> fillers;
  int64_t sampled = 0, zeros = 0;
  for (const BandSurvey& image : images) {
    fillers.insert(image.fillers.begin(), image.fillers.end());
    sampled += image.sampled, zeros += image.zeros;
  }
  std::erase_if(images, [&](const BandSurvey& image) {
    return image.core.empty() || (image.core.span() == 0 && fillers.contains(image.core.low));
  });
  Extent core = core_of_usual_images(images);
  std::erase_if(images, [&](const BandSurvey& image) { return !core.holds(image.core); });

  // A filler is a true value if it adjoins the others, or if there are no others to tell apart, as in a mask.
  // 0 is also the black behind sparse spots, and below any values that are not far from it.
  const Extent others = core;
  if (fillers.contains(0) && (others.span() == 0 || others.fence(1).holds(0.0) || zeros > sampled / 10 * 9))
    core.add(0.0);
  const bool flat = core.span() == 0;
  for (const double filler : fillers) {
    if (flat ? !is_huge_filler(filler) : others.fence(0.125).holds(filler)) core.add(filler);
  }

  BandExtent band{core, core};
  const Extent near = core.fence(0.5);
  for (const BandSurvey& image : images) {
    for (const double value : image.values) {
      if (near.holds(value)) band.whole.add(value), band.values.push_back(value);
    }
  }
  return band;
}

// ---- The range ----

// The narrowest that holds the values, if they fill that share of it.
std::optional<Extent> customary_range(const Extent& values, double share) {
  // Of those that are equally wide, the earlier is taken.
  std::vector<Extent> ranges{{0, 1}, {-1, 1}};
  for (int bits = 8; bits <= 32; ++bits) ranges.push_back({0, std::ldexp(1, bits) - 1});
  ranges.push_back({-1024, 3071});  // CT's, in Hounsfield units.
  for (int bits = 7; bits <= 31; ++bits) ranges.push_back({-std::ldexp(1, bits), std::ldexp(1, bits) - 1});
  std::ranges::stable_sort(ranges, {}, &Extent::span);
  const auto range = std::ranges::find_if(ranges, [&](const Extent& range) { return range.holds(values); });
  return range != ranges.end() && values.span() >= share * range->span() ? std::optional(*range) : std::nullopt;
}

// To the third digit of its span.
Extent rounded_outwards(const Extent& values) {
  const double exponent = std::floor(std::log10(values.span())) - 2;
  const double unit = std::pow(10, std::max(exponent, 0.0)), parts = std::pow(10, std::max(-exponent, 0.0));
  // Adding 0 turns -0 into 0.
  Extent round{std::floor(values.low * parts / unit) * unit / parts + 0.0,
               std::ceil(values.high * parts / unit) * unit / parts + 0.0};
  return std::isfinite(round.span()) && round.span() > 0 ? round : values;
}

// Whether the values just beyond `range` are too few to be the tail of those within it.
bool only_strays_exceed(const Extent& range, std::span<const BandExtent> bands) {
  int64_t above = 0, below = 0, upper_half = 0, lower_half = 0;
  const double middle = range.low + range.span() / 2;
  for (const BandExtent& band : bands) {
    for (const double value : band.values) {
      ++(value > range.high ? above : value < range.low ? below : value > middle ? upper_half : lower_half);
    }
  }
  return 200 * above <= upper_half && 200 * below <= lower_half;
}

PixelRange range_of_bands(std::span<const BandExtent> bands, double share_filled) {
  Extent core, whole;
  for (const BandExtent& band : bands) core.add(band.core), whole.add(band.whole);
  if (whole.span() == 0) whole.add(0.0);
  if (whole.span() < std::numeric_limits<double>::min()) return {0, 1};
  std::optional<Extent> range = customary_range(core, share_filled);
  if (!range || !only_strays_exceed(*range, bands)) range = customary_range(whole, share_filled);
  if (!range) range = rounded_outwards(whole);
  return {range->low, range->high};
}

// ---- The sample ----

struct DeepImage {
  int64_t index = -1, pixels = 0;
  bool floating = false;
};

std::vector<DeepImage> deep_among(const Dataset& dataset, const std::vector<int64_t>& indices, int threads) {
  std::vector<DeepImage> images(indices.size());
  visit_in_parallel<ImageReader>(std::ssize(indices), threads, [&](ImageReader& reader, int64_t i) {
    try {
      const ImageSize size = reader.open(dataset, indices[i]);
      if (reader.bands().deep()) images[i] = {indices[i], size.pixels(), reader.bands().floating()};
    } catch (const BadImage&) {
      return true;  // Whoever reads the data set reports it.
    }
    return true;
  });
  std::erase_if(images, [](const DeepImage& image) { return image.index < 0; });
  return images;
}

bool may_be_deep(std::string_view name) {
  return !sources::has_image_extension(name) ||
         sources::is_one_of(name.substr(name.rfind('.') + 1),
                            {"png", "tif", "tiff", "btf", "pgm", "ppm", "pnm", "pfm"});
}

// Fewer where they are large, so that the search takes a second or two.
std::vector<DeepImage> sample_deep_images(const Dataset& dataset, int64_t bands, int threads) {
  constexpr int64_t most_samples_scanned = 1 << 27, most_pixels_opened = 1 << 28, most_opened = 1024;
  const int64_t typical_pixels = std::max<int64_t>(dataset.typical_size().pixels(), 1);
  const int64_t openable = std::clamp(most_pixels_opened / typical_pixels, least_range_images, most_opened);
  const std::vector<int64_t> first = spread_over(dataset.size(), std::min(most_range_images, openable));
  std::vector<DeepImage> deep = deep_among(dataset, first, threads);
  if (2 * deep.size() < first.size() && std::ssize(first) < dataset.size()) {
    std::vector<int64_t> named;
    for (int64_t index = 0; index < dataset.size(); ++index) {
      if (may_be_deep(dataset.name(index))) named.push_back(index);
    }
    std::vector<int64_t> second = spread_over(std::ssize(named), openable);
    for (int64_t& place : second) place = named[place];
    if (auto more = deep_among(dataset, second, threads); more.size() > deep.size()) deep = std::move(more);
  }
  if (deep.empty()) return deep;

  int64_t pixels = 0;
  for (const DeepImage& image : deep) pixels += image.pixels;
  const int64_t affordable = most_samples_scanned / (bands * pixels / std::ssize(deep));
  std::vector<DeepImage> sample;
  for (const int64_t i : spread_over(std::ssize(deep), std::clamp(affordable, least_range_images, most_range_images))) {
    sample.push_back(deep[i]);
  }
  return sample;
}

std::vector<PixelRange> ranges_of_sample(const Dataset& dataset, const std::vector<DeepImage>& images,
                                         std::span<const int> bands, int threads) {
  constexpr int64_t most_values = 1 << 22;
  const PixelFormat format{{bands.begin(), bands.end()}};
  const int count = format.band_count();
  if (images.empty()) return {};
  const int64_t values_each = std::clamp<int64_t>(most_values / (count * std::ssize(images)), 128, 1 << 16);

  std::vector<std::vector<BandSurvey>> surveys(count, std::vector<BandSurvey>(images.size()));  // [band][image]
  std::atomic<int> read = 0, coloured = 0;
  visit_in_parallel<std::optional<ImageReader>>(std::ssize(images), threads, [&](auto& reader, int64_t i) {
    if (!reader) reader.emplace(format);
    try {
      reader->open(dataset, images[i].index);
      const formats::Samples samples = reader->samples();
      const std::vector<int64_t> places = spread_over(samples.size.pixels(), values_each);
      for (int band = 0; band < count; ++band) {
        const bool repeated = band > 0 && samples.bands[band].data == samples.bands[0].data;
        surveys[band][i] = repeated ? surveys[0][i] : survey_band(samples, band, places);
      }
      ++read;
      if (reader->bands().rgb) ++coloured;
    } catch (const BadImage&) {
      return true;
    }
    return true;
  });
  if (read == 0) return {};

  // Red, green and blue share a range in any case, as otherwise their colours would change.
  const auto is_color = [&](int band) { return bands.empty() || (2 * coloured > read && bands[band] < 3); };
  std::vector<BandExtent> extents, colors;
  Extent all;
  for (int band = 0; band < count; ++band) {
    extents.push_back(extent_of_band(std::move(surveys[band])));
    all.add(extents.back().whole);
    if (is_color(band)) colors.push_back(extents.back());
  }
  // Pretrained weights expect grey and RGB to span their range, and many images show what that is.
  const double share = (count == 1 || count == 3) && read >= least_range_images ? 0.875 : 0.5;
  const auto is_dwarfed = [&](const BandExtent& band) {
    return band.whole.span() > 0 && 16 * band.whole.span() < all.span();
  };
  if (colors.size() == extents.size() || std::ranges::none_of(extents, is_dwarfed))
    return {range_of_bands(extents, share)};
  std::vector<PixelRange> ranges(count);
  for (int band = 0; band < count; ++band) {
    ranges[band] = is_color(band) ? range_of_bands(colors, share) : range_of_bands({&extents[band], 1}, share);
  }
  return ranges;
}

// As counts up to 4095 and reflectances up to 1 are.
bool in_other_units(const PixelRange& a, const PixelRange& b) {
  return 16 * (std::min(a.high, b.high) - std::max(a.low, b.low)) < std::max(a.high, b.high) - std::min(a.low, b.low);
}

}  // namespace

std::vector<PixelRange> find_ranges(const Dataset& dataset, std::span<const int> bands, int threads) {
  threads = static_cast<int>(std::clamp<int64_t>(threads, 1, most_range_images));
  const std::vector<DeepImage> images = sample_deep_images(dataset, bands.empty() ? 3 : std::ssize(bands), threads);
  std::vector<DeepImage> floating, whole;
  std::ranges::partition_copy(images, std::back_inserter(floating), std::back_inserter(whole), &DeepImage::floating);
  if (!floating.empty() && !whole.empty()) {
    const auto of_floats = ranges_of_sample(dataset, floating, bands, threads);
    const auto of_integers = ranges_of_sample(dataset, whole, bands, threads);
    std::vector<PixelRange> both;
    bool differ = false;
    for (size_t band = 0;
         !of_floats.empty() && !of_integers.empty() && band < std::max(of_floats.size(), of_integers.size()); ++band) {
      const PixelRange &integers = of_integers[band % of_integers.size()], &floats = of_floats[band % of_floats.size()];
      both.push_back({integers.low, integers.high, floats.low, floats.high});
      differ = differ || in_other_units(integers, floats);
    }
    if (differ) return both;
  }
  return ranges_of_sample(dataset, images, bands, threads);
}

}  // namespace tacit
