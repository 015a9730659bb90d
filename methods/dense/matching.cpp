#include "methods/dense/matching.h"

#include <cmath>
#include <numeric>

#include "data/pairs/best_keys.h"
#include "engine/ops.h"

namespace tacit {
namespace {

constexpr int patch_side = 7;

// What is searched of an image: its size and mask, shrunk if it is larger than the search size.
struct SearchGrid {
  SearchGrid(ImageSize whole, std::span<const uint8_t> whole_mask, ImageSize search)
      : whole(whole), whole_mask(whole_mask), size(whole) {
    if (search.pixels() > 0) size = {std::min(whole.height, search.height), std::min(whole.width, search.width)};
    mask = resize_nearest(whole_mask, whole, size);
    if (mask.empty() || std::ranges::count(mask, 0) < size.pixels()) return;
    size = whole;  // The foreground is so small that it would vanish.
    mask.assign(whole_mask.begin(), whole_mask.end());
  }

  std::vector<float> shrunk(std::span<const float> values) const {
    return size == whole ? std::vector(values.begin(), values.end()) : resize_bilinear(values, whole, size);
  }

  // Where a searched pixel lies in the whole image.
  std::array<float, 2> position(int32_t pixel) const {
    const int32_t y = pixel / size.width;
    return {rescaled(static_cast<float>(pixel % size.width), size.width, whole.width),
            rescaled(static_cast<float>(y), size.height, whole.height)};
  }

  std::vector<float> enlarged(std::vector<float> flow) const {
    if (size == whole) return flow;
    fill_background(flow, mask, size);
    flow = resize_bilinear(flow, size, whole);
    for (size_t pixel = 0; pixel < whole_mask.size(); ++pixel) {
      if (whole_mask[pixel] == 0) flow[2 * pixel] = flow[2 * pixel + 1] = 0;
    }
    return flow;
  }

  ImageSize whole;
  std::span<const uint8_t> whole_mask;
  ImageSize size;
  std::vector<uint8_t> mask;
};

// At the whole source's size.
std::vector<float> flow_between(const SearchGrid& from, const SearchGrid& to, const std::vector<Match>& matches) {
  std::vector<float> flow(2 * from.size.pixels());
  for (const auto& [source, target] : matches) {
    const std::array<float, 2> start = from.position(source), end = to.position(target);
    for (const int64_t axis : {0, 1}) flow[2 * int64_t{source} + axis] = end[axis] - start[axis];
  }
  return from.enlarged(std::move(flow));
}

// Whole blocks of rows, the last filled up with copies of the last row.
std::vector<float> padded(const PixelRows& from, int64_t block) {
  std::vector<float> rows = from.rows;
  for (int64_t row = from.count(); row % block != 0; ++row) {
    rows.insert(rows.end(), from.rows.end() - from.channels, from.rows.end());
  }
  return rows;
}

// `describe(side, searched)` gives a vector for each searched pixel. Each goes to the target's that is nearest to it.
std::vector<float> flow_by_distance(Matcher& matcher, const Pair& pair, ImageSize search, const auto& describe) {
  const SearchGrid from(pair.size, pair.source.mask, search), to(pair.size, pair.target.mask, search);
  const std::vector<float> source = describe(pair.source, from), target = describe(pair.target, to);
  const int64_t channels = std::ssize(source) / from.size.pixels();
  const std::vector<float> queries = as_distance_queries(source, channels), keys = as_distance_keys(target, channels);
  return flow_between(from, to, matcher.matches({from.size, queries, from.mask}, {to.size, keys, to.mask}));
}

}  // namespace

class Matcher::Search {
 public:
  // A block's products fit a CPU's cache, or keep a GPU busy. Their rows are no power of two long, which the cache
  // would hold badly.
  Search(Backend& backend, const ProgramOptions& options, int64_t channels)
      : query_block_(backend.asynchronous() ? 3328 : 208),
        key_block_(backend.asynchronous() ? 4096 : 384),
        program_(graph_, {trace(channels)}, backend, options) {}

  // The row of each query's best key.
  std::vector<int32_t> best_keys(const PixelRows& queries, const PixelRows& keys) {
    const std::vector<float> all_queries = padded(queries, query_block_), all_keys = padded(keys, key_block_);
    BestKeys best(queries.count());
    std::vector<float> maxima(key_block_ / BestKeys::group_size * query_block_);
    for (int64_t q = 0; q < queries.count(); q += query_block_) {
      for (int64_t k = 0; k < keys.count(); k += key_block_) {
        const std::span asked(&all_queries[q * keys.channels], query_block_ * keys.channels);
        const std::span known(&all_keys[k * keys.channels], key_block_ * keys.channels);
        const Array& result = program_.run({asked, known})[0];
        convert(result.bytes.data(), result.dtype, maxima.data(), DType::f32, result.count());
        best.offer(q, k / BestKeys::group_size, maxima, query_block_);
      }
    }
    return best.finish(queries, keys);
  }

 private:
  // [groups, 1, queries]
  Tensor trace(int64_t channels) {
    const Tensor queries = graph_.input(DType::f32, {query_block_, channels});
    const Tensor keys = graph_.input(DType::f32, {key_block_, channels});
    const Tensor products = dot_products(keys, queries);
    return max(products.reshaped({key_block_ / BestKeys::group_size, BestKeys::group_size, query_block_}), 1);
  }

  int64_t query_block_, key_block_;
  Graph graph_;
  Program program_;
};

Matcher::Matcher(Backend& backend, const ProgramOptions& options) : backend_(&backend), options_(options) {}
Matcher::~Matcher() = default;

std::vector<Match> Matcher::matches(const FeatureMap& source, const FeatureMap& target) {
  if (source.channels() != target.channels()) throw std::invalid_argument("the feature maps' channels differ");
  const PixelRows queries(source.values, source.mask, source.size), keys(target.values, target.mask, target.size);
  if (queries.count() == 0 || keys.count() == 0) return {};
  std::unique_ptr<Search>& search = searches_[keys.channels];
  if (!search) search = std::make_unique<Search>(*backend_, options_, keys.channels);
  const std::vector<int32_t> best = search->best_keys(queries, keys);
  std::vector<Match> found(best.size());
  for (size_t i = 0; i < best.size(); ++i) found[i] = {queries.pixels[i], keys.pixels[best[i]]};
  return found;
}

std::vector<float> Matcher::flow(const FeatureMap& source, const FeatureMap& target, ImageSize search) {
  const SearchGrid from(source.size, source.mask, search), to(target.size, target.mask, search);
  const std::vector<float> queries = from.shrunk(source.values), keys = to.shrunk(target.values);
  return flow_between(from, to, matches({from.size, queries, from.mask}, {to.size, keys, to.mask}));
}

std::array<int, 2> Reach::columns(int x, int y, ImageSize from, int row, ImageSize to) const {
  const auto place = [](int index, int side, int whole) { return rescaled(static_cast<float>(index), side, whole); };
  const float coarseness = static_cast<float>(target.width) / static_cast<float>(to.width);
  const float most = radius + std::max(coarseness - 1, 0.F);
  const float down = place(row, to.height, target.height) - place(y, from.height, source.height);
  if (std::abs(down) > most) return {1, 0};
  const float across = std::sqrt(most * most - down * down), start = place(x, from.width, source.width);
  constexpr float rounding = 1e-3F;
  return {static_cast<int>(std::ceil(rescaled(start - across, target.width, to.width) - rounding)),
          static_cast<int>(std::floor(rescaled(start + across, target.width, to.width) + rounding))};
}

std::vector<float> flow_within(const Reach& reach, const FeatureMap& source, const FeatureMap& target) {
  const int64_t channels = source.channels();
  std::vector<float> flow(2 * source.size.pixels());
  for (int64_t pixel = 0; pixel < source.size.pixels(); ++pixel) {
    const auto [y, x] = std::div(static_cast<int>(pixel), source.size.width);
    const float* query = &source.values[pixel * channels];
    float best = -INFINITY;
    for (int row = 0; row < target.size.height && source.is_foreground(pixel); ++row) {
      const auto [first, last] = reach.columns(x, y, source.size, row, target.size);
      for (int column = std::max(first, 0); column <= std::min(last, target.size.width - 1); ++column) {
        const int64_t key = int64_t{row} * target.size.width + column;
        const float product = std::transform_reduce(query, query + channels, &target.values[key * channels], 0.F);
        if (!target.is_foreground(key) || !(product > best)) continue;
        best = product;
        flow[2 * pixel] = static_cast<float>(column - x);
        flow[2 * pixel + 1] = static_cast<float>(row - y);
      }
    }
  }
  return flow;
}

void interpolate_peaks(std::span<float> flow, const FeatureMap& source, const FeatureMap& target) {
  const int64_t channels = source.channels();
  for (int64_t pixel = 0; pixel < source.size.pixels(); ++pixel) {
    const auto [row, column] = std::div(pixel, int64_t{source.size.width});
    const int64_t x = column + std::lrint(flow[2 * pixel]), y = row + std::lrint(flow[2 * pixel + 1]);
    const float* query = &source.values[pixel * channels];
    const auto product = [&](int64_t across, int64_t down) {
      const int64_t key = down * target.size.width + across;
      const bool within = is_within(static_cast<float>(across), static_cast<float>(down), target.size);
      if (!within || !target.is_foreground(key)) return NAN;
      return std::transform_reduce(query, query + channels, &target.values[key * channels], 0.F);
    };
    for (const int axis : {0, 1}) {
      const float before = product(x - 1 + axis, y - axis), after = product(x + 1 - axis, y + axis);
      const float bend = 2 * product(x, y) - before - after;
      if (bend > 0) flow[2 * pixel + axis] += std::clamp((after - before) / (2 * bend), -0.5F, 0.5F);
    }
  }
}

EndPointError end_point_error(const Pair& pair, std::span<const float> flow) {
  if (flow.size() != pair.flow.size()) throw std::invalid_argument("the flow has another size than the pair");
  MeanEndPointError mean;
  for (int64_t pixel = 0; pixel < pair.size.pixels(); ++pixel) {
    const float x = pair.flow[2 * pixel], y = pair.flow[2 * pixel + 1];
    if (pair.source.mask[pixel] == 0 || !is_known_flow(x, y)) continue;
    const double error = std::hypot(flow[2 * pixel] - x, flow[2 * pixel + 1] - y);
    mean.add({pair.visible[pixel] != 0 ? error : NAN, error});
  }
  return mean.mean();
}

void MeanEndPointError::add(const EndPointError& error) {
  for (const auto part : {&EndPointError::visible, &EndPointError::all}) {
    if (std::isnan(error.*part)) continue;
    sum_.*part += error.*part;
    count_.*part += 1;
  }
}

EndPointError MeanEndPointError::mean() const { return {sum_.visible / count_.visible, sum_.all / count_.all}; }

std::vector<float> zero_flow(const Pair& pair) { return std::vector<float>(2 * pair.size.pixels()); }

std::vector<float> patch_flow(Matcher& matcher, const Pair& pair, ImageSize search) {
  return flow_by_distance(matcher, pair, search, [](const PairSide& side, const SearchGrid& searched) {
    const std::vector<uint8_t> rgb = resize_rgb({side.rgb.data(), searched.whole}, searched.size);
    return colour_patches({rgb.data(), searched.size}, patch_side);
  });
}

std::vector<float> rest_flow(Matcher& matcher, const Pair& pair, ImageSize search) {
  return flow_by_distance(matcher, pair, search, [](const PairSide& side, const SearchGrid& searched) {
    if (side.rest.empty()) throw std::invalid_argument("the pair has no places at rest");
    std::vector<float> rest = side.rest;
    if (searched.size != searched.whole) fill_background(rest, side.mask, searched.whole);
    return searched.shrunk(rest);
  });
}

}  // namespace tacit
