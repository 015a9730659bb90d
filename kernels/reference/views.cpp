#include "kernels/ops/views.h"

#include <array>
#include <vector>

namespace tacit::reference {
namespace {

using Rgb = std::array<double, 3>;
using Image = std::vector<Rgb>;  // [height, width]

void round_to_bytes(Image& image) {
  for (Rgb& pixel : image) {
    for (double& value : pixel) value = std::nearbyint(std::clamp(value, 0.0, 255.0));
  }
}

struct Tap {
  int pixel;
  double weight;
};

double filter_weight(ResizeFilter kind, double x) {
  if (kind != ResizeFilter::bicubic) return std::max(1 - x, 0.0);
  constexpr double a = -0.5;
  return x < 1 ? (a + 2) * x * x * x - (a + 3) * x * x + 1 : x < 2 ? a * (x * x * x - 5 * x * x + 8 * x - 4) : 0;
}

// The filter's taps for each position of the view, before normalising.
std::vector<std::vector<Tap>> resize_taps(ResizeFilter kind, const SourceAxis& axis, int view_pixels) {
  const double scale = double{axis.length} / view_pixels;
  std::vector<std::vector<Tap>> taps(view_pixels);
  for (int position = 0; position < view_pixels; ++position) {
    const double center = axis.begin + (std::clamp(position + axis.shift, 0, view_pixels - 1) + 0.5) * scale;
    for (int pixel = 0; pixel < axis.pixels; ++pixel) {
      const double weight = filter_weight(kind, std::abs(pixel + 0.5 - center) / std::max(scale, 1.0));
      if (weight != 0) taps[position].push_back({pixel, weight});
    }
  }
  return taps;
}

std::vector<std::vector<Tap>> blur_taps(const ViewPlan& plan, int view_pixels) {
  std::vector<std::vector<Tap>> taps(view_pixels);
  for (int position = 0; position < view_pixels; ++position) {
    for (int step = -plan.blur_radius(); step <= plan.blur_radius(); ++step) {
      const double z = step / double{plan.blur_sigma};
      taps[position].push_back({reflect(position + step, view_pixels), std::exp(-z * z / 2)});
    }
  }
  return taps;
}

// `source(y, x, channel)` gives one value.
Image filter(const std::vector<std::vector<Tap>>& rows, const std::vector<std::vector<Tap>>& columns, auto source) {
  Image image;
  for (const auto& row_taps : rows) {
    for (const auto& column_taps : columns) {
      Rgb sum{};
      double total = 0;
      for (const Tap& y : row_taps) {
        for (const Tap& x : column_taps) {
          for (int c = 0; c < 3; ++c) sum[c] += y.weight * x.weight * source(y.pixel, x.pixel, c);
          total += y.weight * x.weight;
        }
      }
      image.push_back({sum[0] / total, sum[1] / total, sum[2] / total});
    }
  }
  round_to_bytes(image);
  return image;
}

// One axis of Pillow's resizing. `source(pixel)` gives one value.
double rounded_mean(const std::vector<Tap>& taps, auto source) {
  double sum = 0, total = 0;
  for (const Tap& tap : taps) sum += tap.weight * source(tap.pixel), total += tap.weight;
  return std::clamp(std::floor(sum / total + 0.5), 0.0, 255.0);
}

Image resize(const ViewPlan& plan, const uint8_t* pixels, int height, int width) {
  const auto rows = resize_taps(plan.filter, plan.y, height);
  auto columns = resize_taps(plan.filter, plan.x, width);
  if (plan.mirrored != 0) std::reverse(columns.begin(), columns.end());
  const auto source = [&](int64_t y, int64_t x, int c) { return pixels[plan.offset + y * plan.row_bytes + 3 * x + c]; };
  if (plan.filter == ResizeFilter::fast) return filter(rows, columns, source);
  Image image;
  for (const auto& row_taps : rows) {
    for (const auto& column_taps : columns) {
      Rgb& pixel = image.emplace_back();
      for (int c = 0; c < 3; ++c) {
        pixel[c] = rounded_mean(
            row_taps, [&](int y) { return rounded_mean(column_taps, [&](int x) { return source(y, x, c); }); });
      }
    }
  }
  return image;
}

double luma(const Rgb& pixel) { return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]; }

Rgb rotate_hue(const Rgb& pixel, double turns) {
  const auto [r, g, b] = pixel;
  const double high = std::max({r, g, b}), low = std::min({r, g, b}), range = high - low;
  if (range == 0) return pixel;
  const double sixths = high == r ? (g - b) / range : high == g ? 2 + (b - r) / range : 4 + (r - g) / range;
  const double hue = std::fmod(sixths + 6 * turns + 12, 6);
  const double rising = low + range * (hue - std::floor(hue)), falling = high + low - rising;
  const std::array<Rgb, 6> sectors{Rgb{high, rising, low},  {falling, high, low}, {low, high, rising},
                                   Rgb{low, falling, high}, {rising, low, high},  {high, low, falling}};
  return sectors[static_cast<int>(hue)];
}

void apply(ColorStep step, Image& image) {
  double mean_luma = 0;
  for (const Rgb& pixel : image) mean_luma += luma(pixel) / static_cast<double>(image.size());
  const auto blend = [&](Rgb& pixel, double other) {
    for (double& value : pixel) value = std::clamp(other + step.amount * (value - other), 0.0, 255.0);
  };
  for (Rgb& pixel : image) {
    switch (step.kind) {
      case ColorStep::Kind::brightness: blend(pixel, 0); break;
      case ColorStep::Kind::contrast: blend(pixel, mean_luma); break;
      case ColorStep::Kind::saturation: blend(pixel, luma(pixel)); break;
      case ColorStep::Kind::hue: pixel = rotate_hue(pixel, step.amount); break;
    }
  }
}

void solarize(int levels, Image& image) {
  for (Rgb& pixel : image) {
    for (double& value : pixel) value = value >= 256 - levels ? 255 - value : value;
  }
}

void equalize(int channel, Image& image) {
  std::vector<double> sorted;
  for (const Rgb& pixel : image) sorted.push_back(pixel[channel]);
  std::sort(sorted.begin(), sorted.end());
  const auto count_below = [&](double value) {
    return std::lower_bound(sorted.begin(), sorted.end(), value) - sorted.begin();
  };
  const int64_t step = count_below(sorted.back()) / 255;
  if (step == 0) return;
  for (Rgb& pixel : image) {
    const int64_t level = (step / 2 + count_below(pixel[channel])) / step;
    pixel[channel] = std::min(static_cast<double>(level), 255.0);
  }
}

Image render(const ViewPlan& plan, const uint8_t* pixels, int height, int width) {
  if (plan.blank()) return Image(int64_t{height} * width);
  Image image = resize(plan, pixels, height, width);
  for (int i = 0; i < plan.color_steps; ++i) apply(plan.color[i], image);
  round_to_bytes(image);
  if (plan.blur_sigma > 0) {
    image = filter(blur_taps(plan, height), blur_taps(plan, width),
                   [&](int64_t y, int64_t x, int c) { return image[y * width + x][c]; });
  }
  solarize(plan.solarized_levels, image);
  for (int c = 0; c < 3 && plan.equalized != 0; ++c) equalize(c, image);
  return image;
}

}  // namespace

void run(const op::RenderViews& op) {
  auto* out = op.views.as<uint8_t>();
  for (int64_t row = 0; row < op.rows; ++row) {
    for (const Rgb& pixel : render(op.plans.as<ViewPlan>()[row], op.pixels.as<uint8_t>(), op.height, op.width)) {
      for (const double value : pixel) *out++ = static_cast<uint8_t>(value);
    }
  }
}

}  // namespace tacit::reference
