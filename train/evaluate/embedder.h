// The network that --load names, ready on every rank to turn images into features.
#pragma once

#include "train/evaluate/features.h"
#include "train/storage/outputs.h"
#include "train/weights.h"

namespace tacit {

// `load_settings`, --features and --batch. Add `device_settings` and `loader_settings`.
SettingSpecs embedder_settings();

// All ranks call the constructors together. Errors are InputError, on all ranks.
class Embedder {
 public:
  // Reads --load.
  Embedder(const Session& session, Settings& settings);
  // `weights` are the same on all ranks, as from `load_weights_on_all_ranks`. A `head` takes the place of --features.
  Embedder(const Session& session, Settings& settings, Checkpoint weights, Head head = {});

  const Session& session() const { return session_; }
  // All but the tensors.
  const Checkpoint& weights() const { return weights_; }
  const Model& model() const { return encoder_->model(); }

  // For this rank's share of the images, in their centre view or in another, such as its mirror image.
  FeatureExtractor extractor(const std::shared_ptr<const Dataset>& data) const;
  FeatureExtractor extractor(const std::shared_ptr<const Dataset>& data, const ViewRecipe& view) const;

  Features features_of(const std::shared_ptr<const Dataset>& data) const { return extractor(data).run(); }

 private:
  const Session& session_;
  Checkpoint weights_;
  int64_t rows_per_rank_;
  std::shared_ptr<const FrozenEncoder> encoder_;
};

// F.npy's list of paths is F.csv.
inline std::filesystem::path paths_beside(std::filesystem::path npy) { return npy.replace_extension(".csv"); }

// The two, to be claimed.
std::vector<Output> embedding_files(const std::filesystem::path& npy);

struct Embeddings {
  int64_t rows = 0, width = 0;
  int64_t unreadable = 0;
};

// All ranks call it, and rank 0 alone has `out`, the claim on `embedding_files`. It writes a row for each readable
// image, the training split first, and holds one batch at a time.
Embeddings write_embeddings(const Embedder& embedder, const Splits& data, std::optional<Outputs>& out);

}  // namespace tacit
