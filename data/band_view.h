// A view of an image of bands: what kernels/ops/views.h is to 8-bit RGB.
#pragma once

#include <span>
#include <vector>

#include "data/view.h"

namespace tacit {

// Keeps its memory from one view to the next, so each thread has its own.
class BandRenderer {
 public:
  // `source` is the drawn view's box, with a 16-bit level for each band. view: [height, width, bands], from 0 to 1.
  void render(const DrawnView& drawn, const Pixels& source, ImageSize size, float* view);

 private:
  template <class Taps>
  void resize(const ViewPlan& plan, const Pixels& source, ImageSize size, float* view);
  void blur(const ViewPlan& plan, ImageSize size, int bands, float* view);

  std::vector<int> first_columns_;
  std::vector<float> column_weights_, row_, gains_, blurred_;
};

// Levels [pixels, bands] to look at, as 8-bit RGB: the first three bands, or the first.
std::vector<uint8_t> picture_of_levels(std::span<const float> levels, int bands);
// A finished view of `recipe`, likewise.
std::vector<uint8_t> picture_of_view(const ViewRecipe& recipe, const uint8_t* view);

}  // namespace tacit
