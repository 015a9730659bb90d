#include "methods/dense/pyramid_flow.h"

#include "data/parallel.h"
#include "methods/dense/flow_refinement.h"
#include "methods/dense/mutual_check.h"
#include "methods/dense/window_search.h"

namespace tacit {
namespace {

// In all the windows of a level, which sets its time and memory. Small levels thus get wide windows, in which a small
// thing that moves fast is found again after the coarser levels have lost it.
constexpr double most_cells = 45e6;
constexpr int widest_window = 32, widest_whole_window = 64;
// A thing's features spill so many pixels onto what lies behind it, which then seems to move with it.
constexpr int spill = 4;

std::array<ImageSize, 2> sizes_of(const PyramidLevel& level) { return {level[0].size, level[1].size}; }

// Of a window that holds the whole of either image, around any pixel of the other.
int whole_side(const PyramidLevel& level) {
  const auto [a, b] = sizes_of(level);
  return static_cast<int>(2 * round_up(std::max({a.height, a.width, b.height, b.width}), window_step / 2));
}

int affordable_side(const PyramidLevel& level) {
  const auto pixels = static_cast<double>(std::max(level[0].size.pixels(), level[1].size.pixels()));
  return std::clamp(static_cast<int>(std::sqrt(most_cells / pixels)) / window_step * window_step, window_step,
                    widest_window);
}

CheckedFlow checked_flow(const MatchSide& source, const MatchSide& target, std::vector<float> forward,
                         std::span<const float> backward, const std::vector<float>& guess) {
  std::vector<uint8_t> kept = mutual_matches(source.features, target.features, forward, backward);
  drop_islands(kept, forward, source.features.size);
  if (std::ranges::max(kept) == 0) return {guess, std::move(kept)};
  fill_dropped(forward, kept, source, spill);
  refine_flow(forward, kept, source, target.features);
  return {std::move(forward), std::move(kept)};
}

}  // namespace

DescribedImage resized_image(const PairSide& image, ImageSize from, ImageSize to) {
  DescribedImage resized{{.rgb = resize_rgb({image.rgb.data(), from}, to)}, to};
  if (!image.levels.empty()) resized.levels = resize_smoothly(image.levels, from, to);
  for (const float share : resize_smoothly({image.mask.begin(), image.mask.end()}, from, to)) {
    resized.mask.push_back(share > 0 ? 1 : 0);
  }
  return resized;
}

PyramidLevel halved(const PyramidLevel& level) {
  const auto half_of = [](const DescribedImage& image) {
    return resized_image(image, image.size, image.size.reduced(2));
  };
  return {half_of(level[0]), half_of(level[1])};
}

std::vector<PyramidLevel> image_pyramid(PyramidLevel finest) {
  std::vector<PyramidLevel> levels;
  levels.push_back(std::move(finest));
  while (whole_side(levels.back()) > widest_whole_window) levels.push_back(halved(levels.back()));
  return levels;
}

CheckedFlow pyramid_flow(std::span<const PyramidLevel> levels, const PyramidOptions& options) {
  const auto in_directions = [&](int count, const auto& work) {
    visit_in_parallel<std::nullptr_t>(count, std::min(options.threads, count), [&](std::nullptr_t&, int64_t from) {
      work(from, 1 - from);
      return true;
    });
  };
  std::array<CheckedFlow, 2> found;  // From the source, and from the target.
  for (size_t i = levels.size(); i-- > 0;) {
    const PyramidLevel& level = levels[i];
    const bool coarsest = i + 1 == levels.size();
    const int side = coarsest ? whole_side(level) : options.stay_near ? window_step : affordable_side(level);
    std::array<std::vector<float>, 2> guesses, searched;
    in_directions(2, [&](int64_t from, int64_t to) {
      guesses[from] = coarsest ? std::vector<float>(2 * level[from].size.pixels())
                               : resized_flow(found[from].flow, {levels[i + 1][from].size, levels[i + 1][to].size},
                                              {level[from].size, level[to].size});
      searched[from] = search_windows(level[from].side(), level[to].side(), guesses[from], side,
                                      from == 0 ? options.reach : options.reach.reversed());
    });
    in_directions(i == 0 ? 1 : 2, [&](int64_t from, int64_t to) {
      found[from] = checked_flow(level[from].side(), level[to].side(), searched[from], searched[to], guesses[from]);
    });
  }
  return std::move(found[0]);
}

std::vector<float> resized_flow(std::span<const float> flow, std::array<ImageSize, 2> from,
                                std::array<ImageSize, 2> to) {
  std::vector<float> resized = resize_bilinear(flow, from[0], to[0]);
  for (int64_t pixel = 0; pixel < to[0].pixels(); ++pixel) {
    const auto [y, x] = std::div(pixel, int64_t{to[0].width});
    const auto rescale = [&](float& move, float place, int ImageSize::*side) {
      move = rescaled(rescaled(place, to[0].*side, from[0].*side) + move, from[1].*side, to[1].*side) - place;
    };
    rescale(resized[2 * pixel], static_cast<float>(x), &ImageSize::width);
    rescale(resized[2 * pixel + 1], static_cast<float>(y), &ImageSize::height);
  }
  return resized;
}

}  // namespace tacit
