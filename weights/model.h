// A model's description, with the trunk that it names.
#pragma once

#include "data/dataset.h"
#include "data/view.h"
#include "models/trunk.h"
#include "run/model_spec.h"

namespace tacit {

struct Model : ModelSpec {
  Model() = default;
  // Both throw InputError.
  explicit Model(const ModelSpec& spec, bool parity = false);
  // For a training, whose --adapt decides on `frozen_statistics`.
  static Model resolve(Settings& settings, const Defaults& defaults, bool parity = false);

  const ModelSpec& spec() const { return *this; }
  int64_t feature_width() const { return trunk.feature_width; }
  // Of the outputs of `head`.
  int64_t embedding_width() const;
  // 8-bit images -> pooled features.
  Tensor features(const Scope& scope, const Tensor& images) const;
  // The same, and then through `head`.
  Encoder encoder() const;
  // How an image is shown to the model outside training.
  ViewRecipe centre_view() const;

  Trunk trunk;
  bool frozen_statistics = false;  // Training normalises by the trunk's running statistics, and leaves them alone.
};

// Whether --adapt is gentle. Without it, training is as from scratch.
bool adapts_gently(Settings& settings);

// Small images keep their size. Larger ones are seen at 224 pixels, or less where they would be enlarged.
ImageSize image_size_for(const Dataset& data);

}  // namespace tacit
