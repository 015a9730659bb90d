#include "weights/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "engine/recompute.h"
#include "models/architecture.h"

namespace tacit {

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
  Model model(ModelSpec::resolve(settings, defaults), parity);
  model.frozen_statistics = adapts_gently(settings);
  return model;
}

int64_t Model::embedding_width() const {
  int64_t outputs = feature_width();
  for (const HeadLayer& layer : head.layers) outputs = layer.width > 0 ? layer.width : outputs;
  return outputs;
}

Tensor Model::features(const Scope& scope, const Tensor& images) const {
  const Scope inner = frozen_statistics ? scope.with_frozen_statistics() : scope;
  return in_parts(images, [inner, network = trunk, statistics = pixel_statistics](const Tensor& part) {
    return network(inner, standardize(part, statistics, inner.precision()));
  });
}

Encoder Model::encoder() const {
  return [*this](const Scope& scope, const Tensor& images) { return head(scope, features(scope, images)); };
}

ViewRecipe Model::centre_view() const {
  if (whole_image) return {.size = image_size, .crop = WholeImage{}, .filter = resize.filter};
  CenterCrop crop{resize.crop, resize.rounds_down, resize.stretched};
  if (crop.fraction == 0) crop.fraction = is_small(image_size) ? 1 : 224. / 256;
  if (resize.filter != ResizeFilter::fast) {  // Other libraries resize to a whole number of pixels before they crop.
    const double side = std::min(image_size.height, image_size.width);
    crop.fraction = side / std::floor(side / crop.fraction + 1e-6);
  }
  return {.size = image_size, .crop = crop, .filter = resize.filter};
}

ImageSize image_size_for(const Dataset& data) {
  const ImageSize typical = data.typical_size();
  if (is_small(typical)) return typical;
  const int side = std::clamp(std::min(typical.height, typical.width) / 32 * 32, 32, 224);
  return {side, side};
}

}  // namespace tacit
