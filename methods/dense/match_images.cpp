#include "methods/dense/match_images.h"

#include <fmt/core.h>

#include <cmath>
#include <functional>
#include <utility>

#include "data/decoder.h"
#include "data/pairs/fields.h"
#include "data/pairs/pair_batch.h"
#include "engine/error.h"
#include "methods/dense/pixel_encoder.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// `shrink_for` is given the image's size.
MatchImage decoded(const Dataset& images, const PixelFormat& format, const std::function<int(ImageSize)>& shrink_for) {
  ImageReader reader(format);
  MatchImage image{.whole = reader.open(images, 0)};
  image.shrink = shrink_for(image.whole);
  const Pixels pixels = reader.decode(image.shrink);
  image.size = pixels.size;
  take_pixels(pixels, format, image);
  return image;
}

MatchImage read_image(const fs::path& path, const PixelFormat& format,
                      const std::function<int(ImageSize)>& shrink_for) try {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) throw BadImage("there is no such file");
  const auto files = open_dataset(path).train;
  if (files->size() != 1) throw BadImage("it holds several images");
  return decoded(*files, format, shrink_for);
} catch (const BadImage& error) {
  throw InputError(fmt::format("{} cannot be read as an image: {}.", path.string(), error.what()));
}

uint8_t brightest(const MatchImage& image, int64_t pixel) {
  return std::ranges::max(std::span(&image.rgb[3 * pixel], 3));
}

// If most of the border is black, the black that reaches it is background. JPEG leaves black a little off.
std::vector<uint8_t> guessed_mask(const MatchImage& image) {
  constexpr uint8_t black = 8;
  const auto [height, width] = image.size;
  std::vector<uint8_t> mask(image.size.pixels(), 1);
  std::vector<std::pair<int, int>> open;
  for (int y = 0; y < height; ++y) open.insert(open.end(), {{y, 0}, {y, width - 1}});
  for (int x = 0; x < width; ++x) open.insert(open.end(), {{0, x}, {height - 1, x}});
  const auto is_black = [&](std::pair<int, int> at) {
    return brightest(image, int64_t{at.first} * image.size.width + at.second) <= black;
  };
  if (2 * std::ranges::count_if(open, is_black) < std::ssize(open)) return mask;
  while (!open.empty()) {
    const auto [y, x] = open.back();
    open.pop_back();
    if (y < 0 || y >= height || x < 0 || x >= width || !is_black({y, x})) continue;
    if (std::exchange(mask[int64_t{y} * width + x], 0) == 0) continue;
    open.insert(open.end(), {{y - 1, x}, {y + 1, x}, {y, x - 1}, {y, x + 1}});
  }
  return mask;
}

// HumanGPS's network knows things at about the size that it was trained on, and on black. The others know any.
bool expects_figures(const ModelSpec& model) { return !model.has_trunk() && !is_local_network(model); }

int shrink_for_network(const ModelSpec& model, ImageSize size) {
  constexpr int64_t most_pixels = 2'200'000;  // A frame of 1080p, which bounds the time and memory.
  const double halvings =
      std::log2(static_cast<double>(size.pixels()) / static_cast<double>(model.image_size.pixels())) / 2;
  if (expects_figures(model)) return 1 << std::max(std::lround(halvings), 0L);
  int shrink = 1;
  while (size.reduced(shrink).pixels() > most_pixels) shrink *= 2;
  return shrink;
}

// `side` is "source" or "target".
MatchImage open_side(Settings& settings, const std::string& side, const ModelSpec& model,
                     const std::optional<BareImage>& memory, int least_shrink = 1) {
  if (!memory && !settings.given(side))
    throw InputError("match needs two images, as in `tacit match --load RUN A.jpg B.jpg`.");
  const auto shrink_for = [&](ImageSize size) {
    return settings.flag("full-size") ? 1 : std::max(shrink_for_network(model, size), least_shrink);
  };
  MatchImage image = memory
                         ? decoded(*open_image_list({*memory}, side, default_max_megapixels), model.pixels, shrink_for)
                         : read_image(settings.path(side), model.pixels, shrink_for);
  const std::string mask_flag = side + "-mask";
  const fs::path masked_by = settings.given(mask_flag) ? settings.path(mask_flag)
                             : memory                  ? fs::path(side)
                                                       : settings.path(side);
  if (settings.given(mask_flag)) {
    const MatchImage mask = read_image(masked_by, {}, [&](ImageSize) { return image.shrink; });
    if (mask.whole != image.whole) {
      throw InputError(fmt::format("--{} {} is {}, and its image is {}.", mask_flag, masked_by.string(),
                                   to_string(mask.whole), to_string(image.whole)));
    }
    const int white = std::ranges::max(mask.rgb);  // Masks of 0 and 1 are as common as those of 0 and 255.
    for (int64_t pixel = 0; pixel < mask.size.pixels(); ++pixel) {
      image.mask.push_back(2 * brightest(mask, pixel) > white ? 1 : 0);
    }
  } else {
    image.mask = expects_figures(model) ? guessed_mask(image) : std::vector<uint8_t>(image.size.pixels(), 1);
  }
  if (std::ranges::max(image.mask) == 0) {
    throw InputError(fmt::format("{} is all black, so there is no foreground to match.", masked_by.string()));
  }
  black_out(image);
  return image;
}

}  // namespace

void fit_to_sides(Checkpoint& run, Settings& settings, const std::optional<BareImage>& source,
                  const std::optional<BareImage>& target, Observer& observer) {
  const auto listed = [&](const std::optional<BareImage>& memory, const char* side) {
    return memory ? ListedImage(*memory) : ListedImage(settings.path(side));
  };
  DatasetPtr both;
  try {
    both = open_image_list({listed(source, "source"), listed(target, "target")}, "pair", default_max_megapixels);
  } catch (const InputError&) {
    return;  // `open_sides` names the image and the cause.
  }
  fit_to_images(run, settings, {both}, observer);
}

std::array<MatchImage, 2> open_sides(Settings& settings, const ModelSpec& model, const std::optional<BareImage>& source,
                                     const std::optional<BareImage>& target) {
  MatchImage from = open_side(settings, "source", model, source);
  // Frames of one scene must stay at one scale.
  MatchImage to = open_side(settings, "target", model, target, expects_figures(model) ? 1 : from.shrink);
  if (!expects_figures(model) && to.shrink > from.shrink)
    from = open_side(settings, "source", model, source, to.shrink);
  return {std::move(from), std::move(to)};
}

CheckedFlow flow_at_full_size(const CheckedFlow& found, const MatchImage& source, const MatchImage& target,
                              float radius) {
  CheckedFlow full;
  full.flow.reserve(2 * source.whole.pixels());
  const auto from = static_cast<float>(source.shrink), to = static_cast<float>(target.shrink);
  for (int y = 0; y < source.whole.height; ++y) {
    for (int x = 0; x < source.whole.width; ++x) {
      const int64_t block = int64_t{y / source.shrink} * source.size.width + x / source.shrink;
      const auto move = [&](int place, int axis) {
        const float centre = static_cast<float>(place) + 0.5F;
        return source.mask[block] == 0 ? 0 : centre * (to / from - 1) + found.flow[2 * block + axis] * to;
      };
      const float across = move(x, 0), down = move(y, 1), length = std::hypot(across, down);
      const float share = length > radius ? radius / length : 1;
      full.flow.insert(full.flow.end(), {share * across, share * down});
      full.kept.push_back(found.kept[block]);
    }
  }
  return full;
}

}  // namespace tacit
