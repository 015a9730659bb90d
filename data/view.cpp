#include "data/view.h"

#include <cmath>
#include <utility>

namespace tacit {
namespace {

constexpr double widest_ratio = 4.0 / 3;  // Of a random crop's longer side to its shorter.

// A stretch of one axis, in pixels of the whole image.
struct Stretch {
  double begin, length;
  int shift = 0;  // In pixels of the view.
};

struct Crop {
  Stretch y, x;
  bool hard_edges;  // Whether the filter ignores what lies outside, as when one crops and then resizes.
};

Crop draw_crop(const RandomCrop& crop, ImageSize image, ImageSize /*view*/, Random& random) {
  const auto box = [](double top, double left, double height, double width) {
    return Crop{{top, height}, {left, width}, true};
  };
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(image.pixels()) * random.uniform(crop.min_area, crop.max_area);
    const double ratio = std::exp(std::log(widest_ratio) * random.uniform(-1, 1));
    const int64_t width = std::lrint(std::sqrt(area * ratio)), height = std::lrint(std::sqrt(area / ratio));
    if (width < 1 || width > image.width || height < 1 || height > image.height) continue;
    const int64_t top = random.below(image.height - height + 1);
    const int64_t left = random.below(image.width - width + 1);
    return box(top, left, height, width);
  }
  const double height = std::min<double>(image.height, std::rint(image.width * widest_ratio));
  const double width = std::min<double>(image.width, std::rint(image.height * widest_ratio));
  return box(std::floor((image.height - height) / 2), std::floor((image.width - width) / 2), height, width);
}

// Pixels of the image to one pixel of the view.
double center_scale(const CenterCrop& crop, ImageSize image, ImageSize view) {
  return crop.fraction * std::min(1.0 * image.height / view.height, 1.0 * image.width / view.width);
}

// Rounded to whole pixels as torchvision's Resize and CenterCrop do: half a pixel shows in a trained network's
// features.
Crop draw_crop(const CenterCrop& crop, ImageSize image, ImageSize view, Random& /*random*/) {
  const double scale = center_scale(crop, image, view);
  const auto axis = [&](int pixels, int view_pixels) {
    const double resized = std::floor((crop.stretched ? view_pixels / crop.fraction : pixels / scale) + 1e-6);
    const double step = pixels / resized, margin = (resized - view_pixels) / 2;
    return Stretch{(crop.rounds_down ? std::floor(margin) : std::rint(margin)) * step, view_pixels * step};
  };
  return {axis(image.height, view.height), axis(image.width, view.width), false};
}

Crop draw_crop(const WholeImage& whole, ImageSize image, ImageSize /*view*/, Random& random) {
  const auto axis = [&](double pixels) {
    return Stretch{0, pixels, static_cast<int>(random.below(2 * whole.max_shift + 1)) - whole.max_shift};
  };
  return {axis(image.height), axis(image.width), true};
}

double least_scale(const WholeImage& /*whole*/, ImageSize image, ImageSize view) {
  return center_scale({}, image, view);
}

double least_scale(const CenterCrop& crop, ImageSize image, ImageSize view) { return center_scale(crop, image, view); }

double least_scale(const RandomCrop& crop, ImageSize image, ImageSize view) {
  const double drawn_side = std::sqrt(crop.min_area * static_cast<double>(image.pixels()) / widest_ratio);
  return std::min<double>({drawn_side, 1.0 * image.height, 1.0 * image.width}) / std::max(view.height, view.width);
}

// Sets `first` to the first pixel of the reduced image that the filter reads, which looks `radius` past the stretch.
SourceAxis place(Stretch stretch, int radius, int reduction, int reduced_pixels, int view_pixels, int& first) {
  const double begin = stretch.begin / reduction, length = stretch.length / reduction;
  const double margin = radius * std::max(length / view_pixels, 1.0);
  first = std::max(static_cast<int>(std::floor(begin - margin)), 0);
  const int end = std::min(static_cast<int>(std::ceil(begin + length + margin)), reduced_pixels);
  return {end - first, static_cast<float>(begin - first), static_cast<float>(length), stretch.shift};
}

void draw_effect(const ColorJitter& jitter, Random& random, ViewPlan& plan) {
  if (!random.chance(jitter.probability)) return;
  const int first = plan.color_steps;
  const auto add = [&](ColorStep::Kind kind, double strength, double low, double high) {
    if (strength == 0) return;
    // Swapping each new step with a random one so far leaves every order equally likely.
    const int last = plan.color_steps++;
    plan.color[last] = {kind, static_cast<float>(random.uniform(low, high))};
    std::swap(plan.color[last], plan.color[first + random.below(last - first + 1)]);
  };
  const auto add_factor = [&](ColorStep::Kind kind, double strength) {
    add(kind, strength, std::max(1 - strength, 0.0), 1 + strength);
  };
  add_factor(ColorStep::Kind::brightness, jitter.brightness);
  add_factor(ColorStep::Kind::contrast, jitter.contrast);
  add_factor(ColorStep::Kind::saturation, jitter.saturation);
  add(ColorStep::Kind::hue, jitter.hue, -jitter.hue, jitter.hue);
}

void draw_effect(const Grey& grey, Random& random, ViewPlan& plan) {
  if (random.chance(grey.probability)) plan.color[plan.color_steps++] = {ColorStep::Kind::saturation, 0};
}

void draw_effect(const Blur& blur, Random& random, ViewPlan& plan) {
  if (!random.chance(blur.probability)) return;
  plan.blur_sigma = static_cast<float>(random.uniform(blur.min_sigma, blur.max_sigma));
}

void draw_effect(const Solarize& solarize, Random& random, ViewPlan& plan) {
  // A real threshold in (0, 256) leaves from 0 to 255 levels at or above it, each count equally likely.
  if (!random.chance(solarize.probability)) return;
  plan.solarized_levels = solarize.threshold ? 256 - *solarize.threshold : static_cast<int32_t>(random.below(256));
}

void draw_effect(const Equalize& equalize, Random& random, ViewPlan& plan) {
  plan.equalized = random.chance(equalize.probability) ? 1 : 0;
}

void require(bool condition, const char* rule) {
  if (!condition) throw std::invalid_argument(std::string("view recipe: ") + rule);
}

}  // namespace

// The levels of many bands give an image away, unless each moves by itself. Those of a few are a fair cue.
ViewRecipe in_format(ViewRecipe recipe, const PixelFormat& format, std::vector<double> reach) {
  const double own_share = std::min((format.band_count() - 1) / 8., 1.);
  recipe.pixels = format;
  if (format.is_picture()) return recipe;
  reach.resize(format.bands.size(), 1);
  for (const auto& effect : recipe.effects) {
    if (const auto* jitter = std::get_if<ColorJitter>(&effect)) {
      recipe.gain = {jitter->probability, jitter->brightness, own_share * jitter->brightness, reach};
    }
  }
  std::erase_if(recipe.effects, [](const auto& effect) { return !std::holds_alternative<Blur>(effect); });
  return recipe;
}

void validate(const ViewRecipe& recipe) {
  const auto [height, width] = recipe.size;
  require(std::min(height, width) >= 1 && std::max(height, width) <= ViewPlan::max_source_side,
          "a side must be from 1 to 16384 pixels");
  if (const auto* crop = std::get_if<RandomCrop>(&recipe.crop)) {
    require(0 < crop->min_area && crop->min_area <= crop->max_area, "crop areas must be positive and in order");
  } else if (const auto* whole = std::get_if<WholeImage>(&recipe.crop)) {
    require(0 <= whole->max_shift && whole->max_shift <= ViewPlan::max_source_side,
            "a shift must be from 0 to 16384 pixels");
  } else {
    const double fraction = std::get<CenterCrop>(recipe.crop).fraction;
    require(0 < fraction && fraction <= 1, "a centre crop's fraction must be above 0 and at most 1");
  }
  int jitters = 0, greys = 0;
  size_t stage = 0;
  for (const auto& effect : recipe.effects) {
    const size_t before = std::exchange(stage, std::holds_alternative<Grey>(effect) ? 0 : effect.index());
    require(before == 0 || before < stage, "a blur, a solarise and an equalise come last, once each and in that order");
    if (const auto* jitter = std::get_if<ColorJitter>(&effect)) {
      require(++jitters == 1, "there can be only one colour jitter");
      require(std::min({jitter->brightness, jitter->contrast, jitter->saturation, jitter->hue}) >= 0,
              "jitter strengths cannot be negative");
      require(jitter->hue <= 0.5, "hue can turn by at most 0.5");
    } else if (const auto* blur = std::get_if<Blur>(&effect)) {
      require(0 < blur->min_sigma && blur->min_sigma <= blur->max_sigma && blur->max_sigma <= 2,
              "blur sigmas must be above 0, in order and at most 2");
    } else if (std::holds_alternative<Grey>(effect)) {
      require(++greys == 1, "there can be only one grey step");
    }
  }
}

int reduction_for(std::span<const ViewRecipe> recipes, ImageSize image) {
  double scale = std::max(image.height, image.width);
  for (const ViewRecipe& recipe : recipes) {
    std::visit([&](const auto& crop) { scale = std::min(scale, least_scale(crop, image, recipe.size)); }, recipe.crop);
    if (recipe.filter != ResizeFilter::fast) scale = 1;
  }
  const auto too_long = [&](int reduction) {
    return std::max(image.height, image.width) > int64_t{reduction} * ViewPlan::max_source_side;
  };
  int reduction = 1;
  while (2 * reduction <= scale || too_long(reduction)) reduction *= 2;
  return reduction;
}

std::vector<float> draw_gains(const BandGain& gain, Random& random) {
  std::vector<float> gains;
  if (!random.chance(gain.probability)) return gains;
  const double common = random.uniform(-gain.common, gain.common);
  for (const double reach : gain.reach) {
    gains.push_back(static_cast<float>(std::max(1 + reach * (common + random.uniform(-gain.own, gain.own)), 0.)));
  }
  return gains;
}

DrawnView draw_view(const ViewRecipe& recipe, ImageSize image, int reduction, Random& random) {
  const Crop crop =
      std::visit([&](const auto& kind) { return draw_crop(kind, image, recipe.size, random); }, recipe.crop);
  const ImageSize reduced = image.reduced(reduction);
  const int radius = crop.hard_edges ? 0 : recipe.filter == ResizeFilter::bicubic ? 2 : 1;
  DrawnView view{};
  view.plan.filter = recipe.filter;
  view.plan.y = place(crop.y, radius, reduction, reduced.height, recipe.size.height, view.source.top);
  view.plan.x = place(crop.x, radius, reduction, reduced.width, recipe.size.width, view.source.left);
  view.source.size = {view.plan.y.pixels, view.plan.x.pixels};
  view.plan.mirrored = random.chance(recipe.flip_probability) ? 1 : 0;
  for (const auto& effect : recipe.effects) {
    std::visit([&](const auto& kind) { draw_effect(kind, random, view.plan); }, effect);
  }
  if (recipe.gain) view.gains = draw_gains(*recipe.gain, random);
  return view;
}

}  // namespace tacit
