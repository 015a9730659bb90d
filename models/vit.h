// The Vision Transformer (Dosovitskiy et al. 2021), with DINOv2's LayerScale, SwiGLU and registers (Oquab et al. 2023;
// Darcet et al. 2023), and with timm's parameter names.
#pragma once

#include "engine/positions.h"
#include "models/trunk.h"

namespace tacit {

struct Vit {
  int patch;
  int64_t dim;
  int depth, heads;
  int64_t mlp_dim;  // Of the hidden layer, after any gate.
  bool swiglu = false;
  int registers = 0;
  double layer_scale = 0;  // What it starts at, or 0 for none.
  double epsilon = 1e-6;
  Grid grid{};  // Of the stored positions.
  Resizing resizing = Resizing::antialiased;

  // "vit_small_patch14" and the like, as `options.details` changes it. Nothing for any other name. Throws InputError.
  static std::optional<Vit> named(std::string_view name, const TrunkOptions& options = {});
  // The nearest such name, and the details that make it, or another name at some width, this network.
  std::string name() const;
  std::string details() const { return details(name(), 1); }
  std::string details(std::string_view as_name, double width) const;

  // Before its first pass: makes the positions start as sine waves, and not at random.
  void declare_sine_positions(const Scope& scope) const;

  // Standardised images [N, H, W, 3] -> the class token after the last norm, fp32 [N, dim].
  Tensor operator()(const Scope& scope, const Tensor& images) const;
  // The same -> the patches' tokens after that norm, fp32 [N, H / patch, W / patch, dim].
  Tensor patches(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
