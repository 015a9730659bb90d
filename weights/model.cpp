#include "weights/model.h"

#include <algorithm>

#include "engine/recompute.h"
#include "models/architecture.h"

namespace tacit {

bool adapts_gently(Settings& settings) {
  return settings.offers("adapt", "gentle") && settings.given("adapt") && settings.text("adapt") == "gentle";
}

Model::Model(const ModelSpec& spec, bool parity) : ModelSpec(spec) {
  require_trunk(spec);
  trunk = trunk_named(arch, {width, small_stem, parity});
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
  if (whole_image) return {.size = image_size, .crop = WholeImage{}};
  return {.size = image_size, .crop = CenterCrop{is_small(image_size) ? 1 : 224. / 256}};
}

ImageSize image_size_for(const Dataset& data) {
  const ImageSize typical = data.typical_size();
  if (is_small(typical)) return typical;
  const int side = std::clamp(std::min(typical.height, typical.width) / 32 * 32, 32, 224);
  return {side, side};
}

}  // namespace tacit
