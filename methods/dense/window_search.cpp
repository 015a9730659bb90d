#include "methods/dense/window_search.h"

#include <cstring>

namespace tacit {
namespace {

// A run of a window's row. Compilers turn these into the vector instructions that every target has.
using CostRun = int16_t __attribute__((vector_size(2 * window_step)));
using ByteRun = uint8_t __attribute__((vector_size(window_step)));
using FloatRun = float __attribute__((vector_size(2 * window_step)));  // Half of one.

template <class Run>
Run load_run(const void* from) {
  Run run;
  std::memcpy(&run, from, sizeof run);
  return run;
}
void store_run(void* to, auto run) { std::memcpy(to, &run, sizeof run); }
CostRun lesser(CostRun a, CostRun b) { return a < b ? a : b; }

// A match costs `cost_unit` (1 - a . b), up to `cost_of_mismatch`.
constexpr float cost_unit = 128;
constexpr int cost_of_mismatch = 100;
constexpr int cost_of_leaving = 75;  // The target, or its foreground.
constexpr int cost_beyond_reach = 255;
constexpr double cost_of_straying = 0.25, most_for_straying = 10;  // For each pixel from the guess.
// Of a neighbour whose flow differs by one pixel, and by more. A difference in colour of `soft_edge` about halves that.
constexpr int16_t cost_of_slope = 25, cost_of_jump = 250;
constexpr float soft_edge = 0.05F;
constexpr int16_t never = 8000;  // Above any path's cost, and four such still fit.

class WindowSearch {
 public:
  WindowSearch(const MatchSide& source, std::span<const float> guess, int side)
      : source_(source), size_(source.features.size), side_(side), pitch_(side + 2), corners_(guess.size()) {
    std::ranges::transform(guess, corners_.begin(), [&](float move) { return std::lrint(move) - side / 2; });
  }

  void compare(const FeatureMap& target, const Reach& reach) {
    const FeatureMap& source = source_.features;
    const int64_t channels = source.channels();
    const auto [height, width] = target.size;
    // [height, channels, padded width], so that a run's products are sums of whole vectors.
    const int64_t padded_width = width + 2 * window_step;
    std::vector<float> planes(height * channels * padded_width);
    std::vector<uint8_t> outside(height * padded_width, 1);
    for (int64_t y = 0, pixel = 0; y < height; ++y) {
      for (int64_t x = window_step; x < width + window_step; ++x, ++pixel) {
        outside[y * padded_width + x] = target.is_foreground(pixel) ? 0 : 1;
        for (int64_t c = 0; c < channels; ++c) {
          planes[(y * channels + c) * padded_width + x] = target.values[pixel * channels + c];
        }
      }
    }

    const std::vector<uint8_t> straying = costs_of_straying();
    costs_.assign(size_.pixels() * cells(), cost_of_leaving);
    for (int64_t pixel = 0; pixel < size_.pixels(); ++pixel) {
      const auto [y, x] = std::div(static_cast<int>(pixel), size_.width);
      const int left = x + corners_[2 * pixel], top = y + corners_[2 * pixel + 1];
      uint8_t* window = &costs_[pixel * cells()];
      for (int64_t row = std::max(top, 0); row < std::min(top + side_, height) && source.is_foreground(pixel); ++row) {
        for (int column = left; column < std::min(left + side_, width); column += window_step) {
          if (column <= -window_step) continue;
          compare_run(source.values.subspan(pixel * channels, channels),
                      &planes[row * channels * padded_width + column + window_step], padded_width,
                      &outside[row * padded_width + column + window_step],
                      window + (row - top) * side_ + column - left);
        }
      }
      for (int64_t i = 0; i < cells(); i += window_step) {
        store_run(window + i, load_run<ByteRun>(window + i) + load_run<ByteRun>(&straying[i]));
      }
      for (int row = top; row < top + side_ && reach.is_limited(); ++row) {
        const auto [first, last] = reach.columns(x, y, size_, row, target.size);
        for (int column = left; column < left + side_; ++column, ++window) {
          if (column < first || column > last) *window = cost_beyond_reach;
        }
      }
    }
  }

  // Sums the cheapest paths to each cell from the left and from above, and then from the right and from below.
  std::vector<float> choose() {
    std::vector<int16_t> totals(costs_.size());
    std::vector<float> flow(corners_.size());
    for (const int step : {1, -1}) {
      std::vector<Paths> columns(size_.width, Paths(*this));
      Paths along_row(*this), spare(*this);
      for (int64_t i = 0; i < size_.pixels(); ++i) {
        const int64_t pixel = step > 0 ? i : size_.pixels() - 1 - i;
        int16_t* total = &totals[pixel * cells()];
        extend(along_row, i % size_.width == 0 ? -1 : pixel - step, pixel, spare, total);
        extend(columns[i % size_.width], i < size_.width ? -1 : pixel - int64_t{step} * size_.width, pixel, spare,
               total);
        if (step < 0) pick(pixel, total, &flow[2 * pixel]);
      }
    }
    return flow;
  }

 private:
  // The cost of the cheapest path to each cell of one pixel's window, within a frame of `never`.
  struct Paths {
    explicit Paths(const WindowSearch& search) : costs(search.pitch_ * search.pitch_, never) {}

    std::vector<int16_t> costs;
    int16_t least = 0;
  };

  int64_t cells() const { return int64_t{side_} * side_; }

  // They also break ties in favour of the guess.
  std::vector<uint8_t> costs_of_straying() const {
    std::vector<uint8_t> costs;
    for (int y = -side_ / 2; y < side_ / 2; ++y) {
      for (int x = -side_ / 2; x < side_ / 2; ++x) {
        costs.push_back(
            static_cast<uint8_t>(std::ceil(std::fmin(cost_of_straying * std::hypot(x, y), most_for_straying))));
      }
    }
    return costs;
  }

  static void compare_run(std::span<const float> feature, const float* planes, int64_t pitch, const uint8_t* outside,
                          uint8_t* costs) {
    FloatRun first{}, second{};
    for (const float value : feature) {
      first += value * load_run<FloatRun>(planes);
      second += value * load_run<FloatRun>(planes + window_step / 2);
      planes += pitch;
    }
    std::array<float, window_step> products{};
    store_run(products.data(), first);
    store_run(products.data() + window_step / 2, second);
    std::array<int32_t, window_step> whole{};
    for (int i = 0; i < window_step; ++i) {
      const float cost = cost_unit * (1 - products[i]) + 0.5F, most = cost_of_mismatch;
      whole[i] = static_cast<int32_t>(cost < most ? cost : most);  // A NaN is a mismatch.
    }
    for (int i = 0; i < window_step; ++i) costs[i] = outside[i] != 0 ? cost_of_leaving : whole[i];
  }

  // Takes `paths` from the pixel `from`, or from nowhere if that is negative, on to its neighbour `to`.
  void extend(Paths& paths, int64_t from, int64_t to, Paths& spare, int16_t* total) const {
    int16_t jump = 0;
    if (from >= 0) {
      shift(paths, corners_[2 * to] - corners_[2 * from], corners_[2 * to + 1] - corners_[2 * from + 1], spare);
      const float edge = colour_distance(source_.rgb, from, to) / soft_edge;
      jump = static_cast<int16_t>(cost_of_slope + (cost_of_jump - cost_of_slope) / (1 + edge));
    }
    const int16_t before = from >= 0 ? paths.least : int16_t{0};
    const CostRun after_jump = CostRun{} + static_cast<int16_t>(before + jump);
    CostRun least = CostRun{} + never;
    const uint8_t* own = &costs_[to * cells()];
    for (int64_t y = 1; y <= side_; ++y) {
      for (int64_t x = 1; x <= side_; x += window_step, own += window_step, total += window_step) {
        const auto at = [&](int64_t offset) { return load_run<CostRun>(&paths.costs[y * pitch_ + x + offset]); };
        const CostRun beside = lesser(lesser(at(-1), at(1)), lesser(at(-pitch_), at(pitch_)));
        const CostRun cost = __builtin_convertvector(load_run<ByteRun>(own), CostRun) - before +
                             lesser(lesser(at(0), beside + cost_of_slope), after_jump);
        store_run(&spare.costs[y * pitch_ + x], cost);
        store_run(total, load_run<CostRun>(total) + cost);
        least = lesser(least, cost);
      }
    }
    paths.costs.swap(spare.costs);
    paths.least = never;
    for (int i = 0; i < window_step; ++i) paths.least = std::min<int16_t>(paths.least, least[i]);
  }

  // Into the window of a pixel whose guess differs by so much.
  void shift(Paths& paths, int across, int down, Paths& spare) const {
    if (across == 0 && down == 0) return;
    std::ranges::fill(spare.costs, never);
    const int first = std::max(-across, 0), count = side_ - std::abs(across);
    for (int y = std::max(-down, 0); y < side_ - std::max(down, 0) && count > 0; ++y) {
      std::copy_n(&paths.costs[(y + down + 1) * pitch_ + first + across + 1], count,
                  &spare.costs[(y + 1) * pitch_ + first + 1]);
    }
    paths.costs.swap(spare.costs);
  }

  // The cheapest cell, moved to the foot of the parabola through its neighbours.
  void pick(int64_t pixel, const int16_t* total, float* flow) const {
    const int16_t* best = std::min_element(total, total + cells());
    const auto [row, column] = std::div(static_cast<int>(best - total), side_);
    for (const auto& [axis, place, step] : {std::array{0, column, 1}, std::array{1, row, side_}}) {
      flow[axis] = static_cast<float>(corners_[2 * pixel + axis] + place);
      if (place == 0 || place == side_ - 1) continue;
      const int bend = best[-step] + best[step] - 2 * *best;
      if (bend > 0) flow[axis] += static_cast<float>(best[-step] - best[step]) / static_cast<float>(2 * bend);
    }
  }

  const MatchSide& source_;
  ImageSize size_;
  int side_;
  int64_t pitch_;                 // Of `Paths`.
  std::vector<int32_t> corners_;  // [height, width, 2]: the flow to each window's first cell.
  std::vector<uint8_t> costs_;    // [height, width, side, side]
};

}  // namespace

std::vector<float> search_windows(const MatchSide& source, const MatchSide& target, std::span<const float> guess,
                                  int side, const Reach& reach) {
  WindowSearch search(source, guess, side);
  search.compare(target.features, reach);
  return search.choose();
}

}  // namespace tacit
