// Where a command's features come from: the network that --load names, on every rank, the store, or a file.
#pragma once

#include "evaluate/features.h"
#include "weights/weights.h"

namespace tacit {

class FeatureStore;

// `load_settings`, --features and --batch. Add `device_settings` and `loader_settings`.
// Patch tokens are offered only where they are handed to the user, as all else compares one vector for each image.
SettingSpecs embedder_settings(FrozenEncoder::Tokens offered = FrozenEncoder::Tokens::pooled);

// The layers after the trunk that --features asks for. Throws InputError.
Head chosen_head(const ModelSpec& model, Settings& settings);

// Those that --load names. A command that `has_only_files` of features needs none. All ranks call it together.
Checkpoint weights_for(bool has_only_files, Settings& settings, Communicator& world, Observer& observer);

// Throws InputError if any of these is given, to a command whose features all come from files.
void refuse_for_feature_files(const SettingSpecs& specs, const Settings& settings);

// All ranks call the constructors together. Errors are InputError, on all ranks.
class Embedder {
 public:
  // Reads --load, for images that are of the kind that it was trained on.
  Embedder(const Session& session, Settings& settings);
  // `weights` are the same on all ranks, as from `load_weights_on_all_ranks`. They are fitted to `images`, as
  // `fit_to_images` says. A `head` takes the place of --features. Without weights it has no network, and serves files
  // of features alone. It uses the store if the settings have `store_setting`.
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

  // Not for patches. This rank's share of the readable images. Only those that the store lacks are embedded. A file's
  // rows stand for the trunk's features, or for what --features names.
  Features features_of(const DatasetPtr& data) const { return features_between(data, 0, data->size(), 0); }
  // Of the sets one after the other, numbered as one.
  Features features_of(const std::vector<DatasetPtr>& sets) const;
  // The same, with every rank's rows on rank 0, and none on the others.
  Features features_on_first_rank(const std::vector<DatasetPtr>& sets) const;
  // Gives every rank all the rows of one set, in order, some 128 MB at a time.
  void for_pieces(const DatasetPtr& data, const std::function<void(Features piece)>& take) const;

 private:
  // Of the images from `first` up to `end`. So many of those before were `unreadable`.
  Features features_between(const DatasetPtr& data, int64_t first, int64_t end, int64_t unreadable) const;
  // The store holds the trunk's features, which serve every head on it.
  Features through_trunk(const DatasetPtr& data, const std::vector<int64_t>& indices, OtherImages others) const;
  Features after_trunk(Features rows) const;

  const Session& session_;
  Checkpoint weights_;
  int64_t rows_per_rank_ = 0;
  std::shared_ptr<const FrozenEncoder> encoder_;
  bool files_have_head_ = false;
  std::shared_ptr<FeatureStore> store_;  // May be null.
};

}  // namespace tacit
