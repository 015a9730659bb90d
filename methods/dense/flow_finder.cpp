#include "methods/dense/flow_finder.h"

#include <numeric>

#include "evaluate/principal_components.h"
#include "methods/dense/mutual_check.h"
#include "weights/model.h"

namespace tacit {
namespace {

constexpr double most_patches = 37 * 37;  // As DINOv2 was last trained with. Attention's time grows with the square.

void scale_to_unit_length(std::span<float> vector) {
  const float length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 1e-20F));
  for (float& value : vector) value /= length;
}

// Each colour's 3x3 square less its mean, which no change of gain or offset alters, and a constant that outweighs the
// noise of a flat region.
void describe_by_colours(DescribedImage& image) {
  constexpr int64_t square = 9, channels = 3 * square + 1;
  constexpr float noise = 12;
  const auto [height, width] = image.size;
  const Pixels pixels{image.rgb.data(), image.size};
  image.features.assign(image.size.pixels() * channels, noise);
  for (int64_t pixel = 0; pixel < image.size.pixels(); ++pixel) {
    const std::span feature(&image.features[pixel * channels], channels);
    for (int64_t c = 0; c < 3; ++c) {
      const std::span levels = feature.subspan(c * square, square);
      for (int64_t i = 0; i < square; ++i) {
        levels[i] = pixels.at(std::clamp<int64_t>(pixel / width + i / 3 - 1, 0, height - 1),
                              std::clamp<int64_t>(pixel % width + i % 3 - 1, 0, width - 1))[c];
      }
      const float mean = std::accumulate(levels.begin(), levels.end(), 0.F) / square;
      for (float& level : levels) level -= mean;
    }
    scale_to_unit_length(feature);
  }
}

// A pixel for each patch.
DescribedImage patches_of(const Session& session, const FrozenEncoder& transformer, const DescribedImage& image) {
  const int patch = transformer.model().trunk.patch;
  const double zoom = std::min(1. / patch, std::sqrt(most_patches / static_cast<double>(image.size.pixels())));
  const auto patches = [&](int side) { return static_cast<int>(std::max(std::lround(zoom * side), 1L)); };
  const ImageSize grid{patches(image.size.height), patches(image.size.width)};
  const DescribedImage shown = resized_image(image, image.size, {patch * grid.height, patch * grid.width});
  DescribedImage described = resized_image(image, image.size, grid);
  ImageProgram program(session, shown.size, transformer.model().pixels, std::cref(transformer));
  described.features = program(shown);
  return described;
}

// What all patches share says nothing of which is which.
void centre_and_scale(PyramidLevel& patches) {
  const size_t channels = patches[0].side().features.channels();
  const auto count = static_cast<float>(patches[0].size.pixels() + patches[1].size.pixels());
  std::vector<float> mean(channels);
  for (const DescribedImage& image : patches) {
    for (size_t i = 0; i < image.features.size(); ++i) mean[i % channels] += image.features[i] / count;
  }
  for (DescribedImage& image : patches) {
    for (size_t i = 0; i < image.features.size(); ++i) image.features[i] -= mean[i % channels];
    for (size_t i = 0; i < image.features.size(); i += channels) scale_to_unit_length({&image.features[i], channels});
  }
}

// Gives each pixel its patch's first three principal components, which is all that a picture shows.
void spread_patches(const PyramidLevel& patches, PyramidLevel& images) {
  const int64_t channels = patches[0].side().features.channels();
  std::vector<double> samples;
  for (const DescribedImage& image : patches)
    samples.insert(samples.end(), image.features.begin(), image.features.end());
  const PrincipalComponents components = principal_components(samples, channels, 3);
  for (const size_t i : {0, 1}) {
    std::vector<float> along;
    for (auto feature = patches[i].features.begin(); feature != patches[i].features.end(); feature += channels) {
      for (const auto& axis : components.axes) {
        along.push_back(static_cast<float>(std::inner_product(axis.begin(), axis.end(), feature, 0.)));
      }
    }
    images[i].features = resize_nearest(along, patches[i].size, images[i].size);
  }
}

FoundFlow on_foreground(CheckedFlow found, PyramidLevel images) {
  const std::vector<uint8_t>& mask = images[0].mask;
  if (found.kept.empty()) found.kept = mask;
  for (size_t pixel = 0; pixel < mask.size(); ++pixel) {
    if (mask[pixel] == 0) found.flow[2 * pixel] = found.flow[2 * pixel + 1] = 0;
  }
  return {std::move(found), std::move(images)};
}

std::vector<float> nearest_flow(Matcher& matcher, const DescribedImage& source, const DescribedImage& target,
                                const Reach& reach, ImageSize search = {}) {
  const FeatureMap from = source.side().features, to = target.side().features;
  return reach.is_limited() ? flow_within(reach, from, to) : matcher.flow(from, to, search);
}

}  // namespace

FoundFlow find_flow(PixelEncoder& encoder, Matcher& matcher, PyramidLevel images, const FlowOptions& options) {
  const auto describe = [&](PyramidLevel& level) {
    for (DescribedImage& image : level) image.features = encoder(image, image.size);
  };
  if (encoder.is_local() && !options.raw) {
    std::vector<PyramidLevel> levels = image_pyramid(std::move(images));
    std::ranges::for_each(levels, describe);
    CheckedFlow found = pyramid_flow(levels, {options.reach, options.threads});
    return on_foreground(std::move(found), std::move(levels.front()));
  }
  describe(images);
  const auto& [source, target] = images;
  CheckedFlow found{nearest_flow(matcher, source, target, options.reach, options.search)};
  if (!options.raw) {
    // These features change too slowly for the pyramid's checks and smoothing, which would undo good matches.
    std::vector<float> backward = nearest_flow(matcher, target, source, options.reach.reversed());
    interpolate_peaks(found.flow, source.side().features, target.side().features);
    interpolate_peaks(backward, target.side().features, source.side().features);
    found.kept = mutual_matches(source.side().features, target.side().features, found.flow, backward);
    fill_dropped(found.flow, found.kept, source.side(), 0);
  }
  return on_foreground(std::move(found), std::move(images));
}

FoundFlow find_flow(const Session& session, const FrozenEncoder& transformer, Matcher& matcher, PyramidLevel images,
                    const FlowOptions& options) {
  PyramidLevel patches{patches_of(session, transformer, images[0]), patches_of(session, transformer, images[1])};
  centre_and_scale(patches);
  CheckedFlow found;
  if (options.raw) {
    found.flow = nearest_flow(matcher, patches[0], patches[1], options.reach);
    fill_background(found.flow, patches[0].mask, patches[0].size);
    found.flow = resized_flow(found.flow, {patches[0].size, patches[1].size}, {images[0].size, images[1].size});
  } else {
    std::vector<PyramidLevel> levels{images};
    while (levels.back()[0].size.reduced(2).pixels() > 2 * patches[0].size.pixels()) {
      levels.push_back(halved(levels.back()));
    }
    for (PyramidLevel& level : levels) std::ranges::for_each(level, describe_by_colours);
    levels.push_back(patches);
    found = pyramid_flow(levels, {.reach = options.reach, .threads = options.threads, .stay_near = true});
  }
  spread_patches(patches, images);
  return on_foreground(std::move(found), std::move(images));
}

std::vector<float> flow_of_colours(PyramidLevel images) {
  std::vector<PyramidLevel> levels = image_pyramid(std::move(images));
  for (PyramidLevel& level : levels) std::ranges::for_each(level, describe_by_colours);
  return pyramid_flow(levels, {}).flow;
}

}  // namespace tacit
