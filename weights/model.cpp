#include "weights/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/error.h"
#include "engine/recompute.h"
#include "models/architecture.h"
#include "models/vit.h"
#include "run/view_source.h"

namespace tacit {
namespace {

// On thumbnails as they are, weights that were trained on photographs would see a handful of patches.
ImageSize default_image_size(Settings settings, const Model::Defaults& defaults) {
  const std::string arch = settings.text("arch", defaults.arch);
  const std::optional<Vit> plain = Vit::named(arch);
  if (!plain) return defaults.image_size;
  const ImageSize size = in_whole_patches(defaults.image_size, plain->patch);
  const TrunkOptions options{.width = settings.real("width", defaults.width),
                             .details = settings.text("arch-options"),
                             .image_height = size.height,
                             .image_width = size.width};
  const int64_t stored = Vit::named(arch, options).value_or(*plain).grid.count() * plain->patch * plain->patch;
  const int64_t pixels = std::min(stored, std::max<int64_t>(int64_t{224} * 224, size.pixels()));
  const double scale = std::sqrt(static_cast<double>(pixels) / static_cast<double>(size.pixels()));
  return scaled_size(size, scale, plain->patch);
}

Tensor through_trunk(const Model& model, const decltype(Trunk::forward)& network, const Scope& scope,
                     const Tensor& images) {
  const Scope inner = (model.frozen_statistics ? scope.with_frozen_statistics() : scope).in_stage(0);
  return in_parts(images, [inner, network, statistics = model.pixel_statistics](const Tensor& part) {
    return network(inner, standardize(part, statistics, inner.precision()));
  });
}

}  // namespace

ImageSize in_whole_patches(ImageSize size, int patch) {
  const auto side = [&](int pixels) { return std::max((pixels + patch / 2) / patch, 1) * patch; };
  return patch == 0 ? size : ImageSize{side(size.height), side(size.width)};
}

ImageSize scaled_size(ImageSize size, double scale, int patch) {
  const auto scaled = [&](int side) { return std::max(static_cast<int>(std::lround(side * scale)), 1); };
  return in_whole_patches({scaled(size.height), scaled(size.width)}, patch);
}

// A gain moves a band by no more of its deviation than it does a photograph's colour, whose mean is twice that.
ViewRecipe for_pixels_of(const ModelSpec& model, ViewRecipe recipe) {
  const auto& [mean, deviation] = model.pixel_statistics;
  std::vector<double> reach(mean.size());
  for (size_t c = 0; c < reach.size(); ++c) reach[c] = std::min(2 * deviation[c] / std::abs(mean[c]), 1.);
  return in_format(std::move(recipe), model.pixels, reach);
}

bool adapts_gently(Settings& settings) {
  return settings.offers("adapt", "gentle") && settings.given("adapt") && settings.text("adapt") == "gentle";
}

Model::Model(const ModelSpec& spec, bool parity) : ModelSpec(spec) {
  require_trunk(spec);
  trunk = trunk_named(arch, trunk_options(parity));
  if (std::min(image_size.height, image_size.width) < trunk.patch) {
    throw InputError(fmt::format("{} needs images of at least one patch, and has {}. Give --image-size {} or more.",
                                 arch, to_string(image_size), trunk.patch));
  }
}

Model Model::resolve(Settings& settings, const Defaults& defaults, bool parity) {
  Defaults fitted = defaults;
  fitted.image_size = default_image_size(settings, defaults);
  Model model(ModelSpec::resolve(settings, fitted), parity);
  model.frozen_statistics = adapts_gently(settings);
  return model;
}

int64_t Model::token_values() const {
  return int64_t{image_size.height / trunk.patch} * (image_size.width / trunk.patch) * feature_width();
}

// A block holds about ten times its input at once.
int64_t Model::rows_at_once(int64_t wanted) const {
  if (!is_transformer()) return wanted;
  const int64_t fitting = std::max<int64_t>((int64_t{1} << 24) / token_values(), 1);
  return std::min(wanted, static_cast<int64_t>(std::bit_floor<uint64_t>(fitting)));
}

int64_t Model::embedding_width() const {
  int64_t outputs = feature_width();
  for (const HeadLayer& layer : head.layers) outputs = layer.width > 0 ? layer.width : outputs;
  return outputs;
}

Tensor Model::input(Graph& graph, int64_t rows) const { return input_of_views(graph, rows, image_size, pixels); }

Tensor Model::features(const Scope& scope, const Tensor& images) const {
  return through_trunk(*this, trunk.forward, scope, images);
}

Encoder Model::encoder() const {
  return [*this](const Scope& scope, const Tensor& images) { return head(scope, features(scope, images)); };
}

Tensor Model::patches(const Scope& scope, const Tensor& images) const {
  return cast(through_trunk(*this, trunk.patches, scope, images), DType::f32);
}

ViewRecipe Model::centre_view() const {
  if (whole_image) return {.size = image_size, .crop = WholeImage{}, .filter = resize.filter, .pixels = pixels};
  CenterCrop crop{resize.crop, resize.rounds_down, resize.stretched};
  if (crop.fraction == 0) crop.fraction = is_small(image_size) ? 1 : 224. / 256;
  if (resize.filter != ResizeFilter::fast) {  // Other libraries resize to a whole number of pixels before they crop.
    const double side = std::min(image_size.height, image_size.width);
    crop.fraction = side / std::floor(side / crop.fraction + 1e-6);
  }
  return {.size = image_size, .crop = crop, .filter = resize.filter, .pixels = pixels};
}

ImageSize image_size_for(const Dataset& data) {
  const ImageSize typical = data.typical_size();
  if (is_small(typical)) return typical;
  const int side = std::clamp(std::min(typical.height, typical.width) / 32 * 32, 32, 224);
  return {side, side};
}

}  // namespace tacit
