#include "weights/timm_export.h"

#include <fmt/ranges.h>

#include <cmath>

#include "io/json.h"

namespace tacit {
namespace {

// Its networks with registers keep the class token's position in that token.
void fold_class_position(const Vit& vit, NamedArrays& tensors) {
  Array &token = tensors.at("cls_token"), &table = tensors.at("pos_embed");
  std::vector<float> sums = token.values<float>();
  const std::vector<float> positions = table.values<float>();
  for (int64_t i = 0; i < vit.dim; ++i) sums[i] += positions[i];
  token = Array::of(token.shape, sums);
  table = Array::of({1, vit.grid.count(), vit.dim}, std::vector(positions.begin() + vit.dim, positions.end()));
}

Json timm_arguments(const Vit& vit) {
  const auto hidden = static_cast<double>(vit.swiglu ? 2 * vit.mlp_dim : vit.mlp_dim),
             dim = static_cast<double>(vit.dim);
  const double ratio =
      std::floor(hidden / dim * dim) == hidden ? hidden / dim : (hidden + 0.5) / dim;  // timm truncates.
  // Only that model has SwiGLU, which no plain argument chooses.
  return {{"model_name", vit.swiglu ? "vit_giant_patch14_dinov2" : "vit_base_patch16_224"},
          {"num_classes", 0},
          {"img_size", {vit.grid.rows * vit.patch, vit.grid.columns * vit.patch}},
          {"dynamic_img_size", true},
          {"patch_size", vit.patch},
          {"embed_dim", vit.dim},
          {"depth", vit.depth},
          {"num_heads", vit.heads},
          {"mlp_ratio", ratio},
          {"init_values", vit.layer_scale},
          {"reg_tokens", vit.registers},
          {"no_embed_class", vit.registers > 0}};
}

}  // namespace

void fit_to_timm(const Vit& vit, Safetensors& trunk) {
  if (vit.registers > 0) fold_class_position(vit, trunk.tensors);
  trunk.metadata["timm.create_model"] = json_text(timm_arguments(vit));
}

std::string difference_in_timm(const Vit& vit, ImageSize image) {
  std::vector<std::string> differences;
  if (vit.resizing != Resizing::antialiased && vit.grid != Grid{image.height / vit.patch, image.width / vit.patch}) {
    differences.push_back(fmt::format("resizes the positions for {} by another rule", to_string(image)));
  }
  if (vit.epsilon != Vit().epsilon) {
    differences.push_back(fmt::format("needs a norm_layer with eps={}", vit.epsilon));
  }
  return fmt::format("{}", fmt::join(differences, ", and "));
}

}  // namespace tacit
