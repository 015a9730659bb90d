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
  // For a training, whose --adapt decides on `frozen_statistics`. A transformer's default image has the shape of the
  // one in `defaults`, in whole patches. With starting weights it has as many as they have positions, up to 224 x 224.
  static Model resolve(Settings& settings, const Defaults& defaults, bool parity = false);

  const ModelSpec& spec() const { return *this; }
  int64_t feature_width() const { return trunk.feature_width; }
  bool is_transformer() const { return trunk.patch > 0; }
  // The numbers in a transformer's patch tokens of one image.
  int64_t token_values() const;
  // The images to run at a time outside training: `wanted`, or fewer where a transformer's would take over 1 GB.
  int64_t rows_at_once(int64_t wanted) const;
  // Of the outputs of `head`.
  int64_t embedding_width() const;
  // The input of a graph that takes this many views.
  Tensor input(Graph& graph, int64_t rows) const;
  // Views, as a loader gives them -> pooled features.
  Tensor features(const Scope& scope, const Tensor& images) const;
  // The same, and then through `head`.
  Encoder encoder() const;
  // Views -> fp32 [N, rows, columns, F], for a trunk that has `patches`.
  Tensor patches(const Scope& scope, const Tensor& images) const;
  // How an image is shown to the model outside training.
  ViewRecipe centre_view() const;

  Trunk trunk;
  bool frozen_statistics = false;  // Training normalises by the trunk's running statistics, and leaves them alone.
};

// The recipe for the pixels that the model reads.
ViewRecipe for_pixels_of(const ModelSpec& model, ViewRecipe recipe);

// Whether --adapt is gentle. Without it, training is as from scratch.
bool adapts_gently(Settings& settings);
// For a method that has --adapt, which only a run from other weights is given.
inline bool is_pretrained(const Settings& settings) { return settings.given("adapt"); }

// Each side becomes the nearest multiple of `patch`, unless that is 0.
ImageSize in_whole_patches(ImageSize size, int patch);

// Each side times `scale`, in whole pixels or patches.
ImageSize scaled_size(ImageSize size, double scale, int patch);

// Small images keep their size. Larger ones are seen at 224 pixels, or less where they would be enlarged.
ImageSize image_size_for(const Dataset& data);

}  // namespace tacit
