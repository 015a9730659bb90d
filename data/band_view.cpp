#include "data/band_view.h"

#include <algorithm>
#include <cmath>

namespace tacit {
namespace {

// sums += weight * values
template <class Value>
void add_weighted(float weight, const Value* __restrict values, int64_t count, float* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += weight * values[i];
}

}  // namespace

// The crop, the mirror and the resize are one pass, and the gains a second. Bound by arithmetic.
void BandRenderer::render(const DrawnView& drawn, const Pixels& source, ImageSize size, float* view) {
  const int bands = source.pixel_bytes / 2;
  drawn.plan.filter == ResizeFilter::bicubic ? resize<CubicTaps>(drawn.plan, source, size, view)
                                             : resize<LinearTaps>(drawn.plan, source, size, view);
  gains_.resize(int64_t{size.width} * bands);  // A whole row of them, so that the loop below is one of vectors.
  for (size_t i = 0; i < gains_.size(); ++i) gains_[i] = (drawn.gains.empty() ? 1 : drawn.gains[i % bands]) / 65535;
  for (float* row = view; row < view + size.pixels() * bands; row += gains_.size()) {
    for (size_t i = 0; i < gains_.size(); ++i) row[i] = std::min(std::max(row[i] * gains_[i], 0.F), 1.F);
  }
  if (drawn.plan.blur_sigma > 0) blur(drawn.plan, size, bands, view);
}

// Down the columns first, which takes whole vectors and leaves fewer rows for the slower pass.
template <class Taps>
void BandRenderer::resize(const ViewPlan& plan, const Pixels& source, ImageSize size, float* view) {
  const int64_t bands = source.pixel_bytes / 2, taps = Taps::most(plan.x, size.width);
  first_columns_.resize(size.width);
  column_weights_.assign(size.width * taps, 0);
  for (int x = 0; x < size.width; ++x) {
    const Taps column(plan.x, size.width, plan.mirrored != 0 ? size.width - 1 - x : x);
    first_columns_[x] = column.first;
    for (int i = column.first; i < column.end; ++i) column_weights_[x * taps + i - column.first] = column.weight(i);
  }
  std::fill_n(view, size.pixels() * bands, 0.F);
  for (int y = 0; y < size.height; ++y) {
    row_.assign((plan.x.pixels + taps) * bands, 0);  // Taps of no weight may reach past its end.
    const Taps rows(plan.y, size.height, y);
    for (int i = rows.first; i < rows.end; ++i) {
      add_weighted(rows.weight(i), reinterpret_cast<const uint16_t*>(source.at(i, 0)), plan.x.pixels * bands,
                   row_.data());
    }
    for (int x = 0; x < size.width; ++x, view += bands) {
      for (int64_t t = 0; t < taps; ++t) {
        add_weighted(column_weights_[x * taps + t], &row_[(first_columns_[x] + t) * bands], bands, view);
      }
    }
  }
}

// Down the columns into `blurred_`, and then along its rows, each reflected about its outermost pixels.
void BandRenderer::blur(const ViewPlan& plan, ImageSize size, int bands, float* view) {
  const auto weights = blur_weights(plan);
  const int radius = plan.blur_radius();
  const int64_t count = int64_t{size.width} * bands;
  blurred_.assign(size.height * count, 0);
  for (int y = 0; y < size.height; ++y) {
    for (int t = -radius; t <= radius; ++t) {
      add_weighted(weights[std::abs(t)], view + reflect(y + t, size.height) * count, count, &blurred_[y * count]);
    }
  }
  std::fill_n(view, size.height * count, 0.F);
  row_.resize(count + 2 * radius * bands);
  for (int y = 0; y < size.height; ++y) {
    for (int x = -radius; x < size.width + radius; ++x) {
      std::copy_n(&blurred_[y * count + reflect(x, size.width) * bands], bands, &row_[(x + radius) * bands]);
    }
    for (int t = -radius; t <= radius; ++t) {
      add_weighted(weights[std::abs(t)], &row_[(t + radius) * bands], count, view + y * count);
    }
  }
}

std::vector<uint8_t> picture_of_levels(std::span<const float> levels, int bands) {
  std::vector<uint8_t> rgb(levels.size() / bands * 3);
  for (size_t i = 0; i < rgb.size(); ++i) {
    rgb[i] = static_cast<uint8_t>(std::lrint(255 * levels[i / 3 * bands + (bands < 3 ? 0 : i % 3)]));
  }
  return rgb;
}

std::vector<uint8_t> picture_of_view(const ViewRecipe& recipe, const uint8_t* view) {
  if (recipe.pixels.is_picture()) return {view, view + recipe.bytes()};
  return picture_of_levels({reinterpret_cast<const float*>(view), recipe.bytes() / sizeof(float)},
                           recipe.pixels.band_count());
}

}  // namespace tacit
