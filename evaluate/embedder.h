// The network that --load names, ready on every rank to turn images into features.
#pragma once

#include "evaluate/features.h"
#include "weights/weights.h"

namespace tacit {

// `load_settings`, --features and --batch. Add `device_settings` and `loader_settings`.
// Patch tokens are offered only where they are handed to the user, as all else compares one vector for each image.
SettingSpecs embedder_settings(FrozenEncoder::Tokens offered = FrozenEncoder::Tokens::pooled);

// The layers after the trunk that --features asks for. Throws InputError.
Head chosen_head(const ModelSpec& model, Settings& settings);

// All ranks call the constructors together. Errors are InputError, on all ranks.
class Embedder {
 public:
  // Reads --load, for images that are of the kind that it was trained on.
  Embedder(const Session& session, Settings& settings);
  // `weights` are the same on all ranks, as from `load_weights_on_all_ranks`. They are fitted to `images`, as
  // `fit_to_images` says. A `head` takes the place of --features.
  Embedder(const Session& session, Settings& settings, Checkpoint weights, const std::vector<DatasetPtr>& images = {},
           const std::optional<Head>& head = {});

  const Session& session() const { return session_; }
  // All but the tensors.
  const Checkpoint& weights() const { return weights_; }
  const Model& model() const { return encoder_->model(); }
  // Of one image's features.
  const Shape& shape() const { return encoder_->shape(); }

  // For this rank's share of the images, in their centre view or in another, such as its mirror image.
  FeatureExtractor extractor(const DatasetPtr& data, std::shared_ptr<Program> earlier = nullptr) const;
  FeatureExtractor extractor(const DatasetPtr& data, const ViewRecipe& view) const;

  Features features_of(const DatasetPtr& data) const { return extractor(data).run(); }

 private:
  const Session& session_;
  Checkpoint weights_;
  int64_t rows_per_rank_ = 0;
  std::shared_ptr<const FrozenEncoder> encoder_;
};

}  // namespace tacit
