// A network that turns images into features, and the family that it is made by. A family's file includes only this.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "engine/parameters.h"

namespace tacit {

// Its variables are those that it declares when it is traced. `Variable::stage` tells them from a head's.
struct Trunk {
  // A network has `feature_width()` and `stages`, and is called as a Trunk is. It marks its stages with `in_stage`.
  template <class Network>
  static Trunk of(const Network& network) {
    Trunk trunk{network.feature_width(), network.stages, network};
    if constexpr (requires { &Network::last_map; }) trunk.patches = std::bind_front(&Network::last_map, network);
    return trunk;
  }

  // Standardised images [N, H, W, channels] -> pooled fp32 features [N, F].
  Tensor operator()(const Scope& scope, const Tensor& images) const { return forward(scope.in_stage(0), images); }

  int64_t feature_width = 0;
  int stages = 0;
  std::function<Tensor(const Scope&, const Tensor&)> forward;

  // Optional: as `forward`, to [N, rows, columns, F]. They are a transformer's patch tokens, or a network's `last_map`.
  std::function<Tensor(const Scope&, const Tensor&)> patches;

  // The rest is a transformer's. Its stages are its blocks, and its last norm has the stage after them.
  int patch = 0;        // Pixels on a side.
  int branches = 0;     // That drop path may drop.
  std::string details;  // `TrunkOptions::details` that make this network again, whatever the image's size.
};

struct TrunkOptions {
  double width = 1;                           // Scales every layer's channels.
  bool small_stem = false;                    // For images of about 32 pixels.
  bool parity = false;                        // Keep the slips of the code that the network was published with.
  std::string details;                        // As --arch-options has them: "KEY=VALUE,...".
  int image_height = 224, image_width = 224;  // What a new network is made for.
};

// A family of trunks.
struct Architecture {
  std::string_view names;  // For help and errors, as in "resnet18, 34 or 50".
  // Nothing for a name that is not of this family.
  std::optional<Trunk> (*named)(std::string_view name, const TrunkOptions& options);

  bool has_stems = false;                          // Otherwise it has only the small one.
  bool one_image_size = false;                     // Its variables' shapes depend on the image's.
  bool ends_in_embedding = false;                  // Its features need no head to tell identities apart.
  bool has_details = false;                        // It reads `TrunkOptions::details`.
  std::string_view pixel_statistics = "imagenet";  // That it was published with.
};

// For names such as "resnet50w2": the whole number from 1 to `largest` that the text is, or else 0.
int number_in_name(std::string_view digits, int largest);

}  // namespace tacit
