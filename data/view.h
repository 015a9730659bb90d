// How a view is drawn from an image: a crop, then colour changes in the order listed.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "data/image.h"
#include "data/pixel_format.h"
#include "engine/random.h"
#include "kernels/ops/views.h"

namespace tacit {

// torchvision's RandomResizedCrop. Areas are shares of the image.
struct RandomCrop {
  double min_area, max_area = 1;
};

// The largest centred box of the view's shape, times `fraction` on each side.
struct CenterCrop {
  double fraction = 1;
  bool rounds_down = false;  // An odd margin's half, as transformers does. torchvision rounds it to even.
  bool stretched = false;    // The box has the image's shape instead, and is stretched to the view's.
};

// The whole image, stretched to the view's shape, and then moved by up to `max_shift` of the view's pixels along each
// axis. The edge pixels repeat to fill the gap.
struct WholeImage {
  int max_shift = 0;
};

// Each strength s draws a factor in [1 - s, 1 + s]; hue draws turns in [-hue, hue]. The order is random.
struct ColorJitter {
  double probability, brightness, contrast, saturation, hue;
};

struct Grey {
  double probability;
};

// Sigma is in pixels of the view, and at most 2.
struct Blur {
  double probability, min_sigma = 0.1, max_sigma = 2;
};

// Inverts every value at or above a threshold, which is uniform unless it is given.
struct Solarize {
  double probability;
  std::optional<uint8_t> threshold{};
};

// Flattens each channel's histogram.
struct Equalize {
  double probability;
};

// For bands, in place of colour. Band b is multiplied by 1 + reach[b] (u + u_b), where u is drawn once from
// [-common, common], and u_b for each band from [-own, own].
struct BandGain {
  double probability, common, own;
  std::vector<double> reach;
};

// For each band, or none.
std::vector<float> draw_gains(const BandGain& gain, Random& random);

struct ViewRecipe {
  ImageSize size;
  std::variant<RandomCrop, CenterCrop, WholeImage> crop;
  double flip_probability = 0;
  // At most one of each, in this order, but that a grey step may come before the jitter.
  std::vector<std::variant<ColorJitter, Grey, Blur, Solarize, Equalize>> effects;
  ResizeFilter filter = ResizeFilter::fast;
  // The same for all the views of one image. Bands have a gain, and of the effects only a blur.
  PixelFormat pixels;
  std::optional<BandGain> gain;

  // Of a finished view: 8-bit RGB, or an fp32 level for each band.
  int64_t bytes() const { return pixels.is_picture() ? size.rgb_bytes() : 4 * size.pixels() * pixels.band_count(); }
};

// The recipe for pixels of this format. For bands, a jitter of colours becomes a gain with this `reach`, or else 1.
ViewRecipe in_format(ViewRecipe recipe, const PixelFormat& format, std::vector<double> reach = {});

inline ViewRecipe moco_v2_view(ImageSize size) {
  return {size, RandomCrop{0.2}, 0.5, {ColorJitter{0.8, 0.4, 0.4, 0.4, 0.1}, Grey{0.2}, Blur{0.5}}};
}

// Throws std::invalid_argument for a recipe that no plan can express.
void validate(const ViewRecipe& recipe);

// The largest power of two by which an image can be shrunk so that every crop that the recipes may draw
// still has as many pixels as its view. It depends on no draw, so one decoded copy serves every epoch.
// Pillow's filters get every pixel: even halving an image that is eight times its view can show in a ViT's features.
int reduction_for(std::span<const ViewRecipe> recipes, ImageSize image);

// One view's random choices.
struct DrawnView {
  Box source;                // The pixels that it reads, in the reduced image.
  ViewPlan plan;             // All but `offset` and `row_bytes`, which say where those pixels lie in memory.
  std::vector<float> gains;  // For each band, or none.
};

// `image` is the size before reduction.
DrawnView draw_view(const ViewRecipe& recipe, ImageSize image, int reduction, Random& random);

}  // namespace tacit
