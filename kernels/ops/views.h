// Augmentation as arithmetic: a plan holds every choice made for one view, and a kernel carries it out.
//
// There are four stages, and each rounds to 8 bits, ties to even:
//   1. resize a box of the source with one of Pillow's antialiased filters, and perhaps shift and mirror it;
//   2. change colours, clamping to 0 ... 255 after each step;
//   3. blur with a Gaussian, reflecting the view about its outermost pixels;
//   4. solarise and then equalise, as Pillow does: a table of levels for each channel.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <tuple>

#include "kernels/op.h"

namespace tacit {

// With luma Y = 0.299 R + 0.587 G + 0.114 B, and a = `amount`.
struct ColorStep {
  enum class Kind : int32_t {
    brightness,  // a x
    contrast,    // a x + (1 - a) mean(Y), over the view as the earlier steps left it. At most one in a plan.
    saturation,  // a x + (1 - a) Y, so 0 makes grey
    hue,         // Rotates the HSV hue by a turns, from -0.5 to 0.5.
  };
  Kind kind;
  float amount;
};

enum class ResizeFilter : int32_t {
  fast,  // Bilinear, rounded once.
  // As Pillow resizes: along the rows and then down the columns, with halves rounded up to 8 bits after each.
  bilinear,
  bicubic,
};

// The stretch of one axis of the source that fills the view, in pixels. Pixel i covers [i, i + 1).
struct SourceAxis {
  int32_t pixels;  // The filter reads no others. At most `ViewPlan::max_source_side`.
  float begin, length;
  int32_t shift = 0;  // Position p shows position p + shift of the resized stretch, whose end pixels repeat.
};

// A plan of all zeros makes a black view.
struct ViewPlan {
  static constexpr int max_source_side = 16384;
  static constexpr int max_color_steps = 6;
  static constexpr int max_blur_radius = 6;

  int64_t offset;  // Bytes from the start of the pixels to the source's top left RGB triple.
  int32_t row_bytes;
  SourceAxis x, y;
  int32_t mirrored;
  int32_t color_steps;
  float blur_sigma;  // In pixels of the view, at most 2. 0 leaves it sharp.
  std::array<ColorStep, max_color_steps> color;
  int32_t solarized_levels;  // Each of this many highest levels x becomes 255 - x.
  int32_t equalized;
  ResizeFilter filter;

  TACIT_HOST_DEVICE bool blank() const { return x.pixels == 0; }
  TACIT_HOST_DEVICE bool maps_levels() const { return solarized_levels > 0 || equalized != 0; }
  TACIT_HOST_DEVICE int solarize(int level) const { return level + solarized_levels > 255 ? 255 - level : level; }

  TACIT_HOST_DEVICE int blur_radius() const {
    return std::min(static_cast<int>(ceilf(3 * blur_sigma)), int{max_blur_radius});
  }

  // The contrast step's position, or -1.
  TACIT_HOST_DEVICE int contrast_step() const {
    for (int i = 0; i < color_steps; ++i) {
      if (color[i].kind == ColorStep::Kind::contrast) return i;
    }
    return -1;
  }
};

namespace op {

struct RenderViews {
  int64_t rows, height, width;
  In pixels;  // u8 [any]
  In plans;   // u8 [rows, sizeof(ViewPlan)]
  Out views;  // u8 [rows, height, width, 3]
  auto operands() { return std::tie(pixels, plans, views); }
};

}  // namespace op

// The source pixels `first` ... `end` - 1 that make one position of the view, and their weights.
// The CPU and CUDA kernels both sum in the same order, in fused multiply-adds with these weights, so their resized
// pixels are the same bits and a loader may resize on either. The filter is a triangle or a cubic, and reaches `radius`
// pixels of the source or of the view, whichever are larger.
template <int radius>
class ResizeTaps {
 public:
  TACIT_HOST_DEVICE ResizeTaps(const SourceAxis& axis, int view_pixels, int position) {
    const float scale = axis.length / static_cast<float>(view_pixels);
    const float reach = radius * std::max(scale, 1.F);
    position = std::clamp(position + axis.shift, 0, view_pixels - 1);
    center_ = fmaf(static_cast<float>(position) + 0.5F, scale, axis.begin - 0.5F);
    slope_ = radius / reach;
    first = std::clamp(static_cast<int>(floorf(center_ - reach)) + 1, 0, axis.pixels - 1);
    end = std::clamp(static_cast<int>(ceilf(center_ + reach)), first + 1,
                     std::min(first + most(axis, view_pixels), axis.pixels));
    float total = 0;
    for (int i = first; i < end; ++i) total += curve(i);
    normalizer_ = 1 / total;
  }

  // No position has more taps than this.
  TACIT_HOST_DEVICE static int most(const SourceAxis& axis, int view_pixels) {
    const float scale = axis.length / static_cast<float>(view_pixels);
    return std::min(static_cast<int>(ceilf(2 * radius * std::max(scale, 1.F))), axis.pixels);
  }

  TACIT_HOST_DEVICE float weight(int pixel) const { return curve(pixel) * normalizer_; }

  int first, end;

 private:
  TACIT_HOST_DEVICE float curve(int pixel) const {
    const float distance = fabsf(static_cast<float>(pixel) - center_);
    if constexpr (radius == 1) {
      return std::max(fmaf(-distance, slope_, 1.F), 0.F);
    } else {  // Keys's, with a = -0.5.
      const float x = std::min(distance * slope_, 2.F);
      return x < 1 ? fmaf(fmaf(1.5F, x, -2.5F) * x, x, 1.F) : fmaf(fmaf(fmaf(-0.5F, x, 2.5F), x, -4.F), x, 2.F);
    }
  }

  float center_, slope_, normalizer_;
};
using LinearTaps = ResizeTaps<1>;
using CubicTaps = ResizeTaps<2>;

// Folds any position into 0 ... count - 1, as in 2 1 | 0 1 2 3 | 2 1.
TACIT_HOST_DEVICE inline int reflect(int position, int count) {
  if (count == 1) return 0;
  while (position < 0 || position >= count) position = position < 0 ? -position : 2 * (count - 1) - position;
  return position;
}

// The normalised Gaussian's weight at each distance from its centre, and 0 past the plan's radius.
TACIT_HOST_DEVICE inline std::array<float, ViewPlan::max_blur_radius + 1> blur_weights(const ViewPlan& plan) {
  std::array<float, ViewPlan::max_blur_radius + 1> weights{1};
  float total = 1;
  for (int i = 1; i <= ViewPlan::max_blur_radius; ++i) {
    const float z = static_cast<float>(i) / plan.blur_sigma;
    weights[i] = i <= plan.blur_radius() ? expf(-0.5F * z * z) : 0;
    total += 2 * weights[i];
  }
  for (float& weight : weights) weight /= total;
  return weights;
}

// Turns one channel's histogram of `pixels` values, counts[256], into the table of levels that equalises it.
TACIT_HOST_DEVICE inline void make_equalizing_table(int32_t* counts, int32_t pixels) {
  int highest = 255;
  while (counts[highest] == 0) --highest;
  const int32_t step = (pixels - counts[highest]) / 255;
  int32_t below = step / 2;
  for (int level = 0; level < 256; ++level) {
    const int32_t count = counts[level];
    counts[level] = step == 0 ? level : std::min(below / step, 255);
    below += count;
  }
}

}  // namespace tacit

TACIT_KERNELS(RenderViews)
TACIT_CPU_SCRATCH(RenderViews)
TACIT_CUDA_SCRATCH(RenderViews)
