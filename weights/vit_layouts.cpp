#include "weights/vit_layouts.h"

#include <fmt/core.h>

#include <array>
#include <span>

#include "weights/foreign_network.h"

namespace tacit {
namespace {

// A name that ends in a dot is a layer's, whose tensors follow it.
struct Synonyms {
  std::string_view timm;
  std::array<std::string_view, 6> others;
};

// In the order of transformers' files, transformers' modules, torchvision, and dinov2.
constexpr auto outer_synonyms = std::to_array<Synonyms>({
    {"cls_token", {"embeddings.cls_token", "class_token"}},
    {"pos_embed", {"embeddings.position_embeddings", "encoder.pos_embedding"}},
    {"reg_token", {"embeddings.register_tokens", "register_tokens"}},
    {"patch_embed.proj.", {"embeddings.patch_embeddings.projection.", "conv_proj."}},
    {"norm.", {"layernorm.", "encoder.ln."}},
});
constexpr auto block_synonyms = std::to_array<Synonyms>({
    {"norm1.", {"layernorm_before.", "ln_1."}},
    {"norm2.", {"layernorm_after.", "ln_2."}},
    {"attn.q.", {"attention.attention.query.", "attention.q_proj."}},
    {"attn.k.", {"attention.attention.key.", "attention.k_proj."}},
    {"attn.v.", {"attention.attention.value.", "attention.v_proj."}},
    {"attn.qkv.", {"self_attention.in_proj_"}},
    {"attn.proj.", {"attention.output.dense.", "attention.o_proj.", "self_attention.out_proj."}},
    {"mlp.fc1.", {"intermediate.dense.", "mlp.weights_in.", "mlp.0.", "mlp.linear_1.", "mlp.w12."}},
    {"mlp.fc2.", {"output.dense.", "mlp.weights_out.", "mlp.down_proj.", "mlp.3.", "mlp.linear_2.", "mlp.w3."}},
    {"mlp.gate.", {"mlp.gate_proj."}},
    {"mlp.up.", {"mlp.up_proj."}},
    {"ls1.gamma", {"layer_scale1.lambda1", "gamma_1"}},
    {"ls2.gamma", {"layer_scale2.lambda1", "gamma_2"}},
});

std::optional<std::string> among(std::span<const Synonyms> table, std::string_view name) {
  for (const auto& [timm, others] : table) {
    const auto field_after = [&, is_layer = timm.ends_with('.')](std::string_view start) {
      std::string_view rest = name;
      const bool found = !start.empty() && take(rest, start);
      return found && (is_layer ? rest == "weight" || rest == "bias" : rest.empty()) ? std::optional(rest)
                                                                                     : std::nullopt;
    };
    if (field_after(timm)) return std::string(name);
    for (const std::string_view other : others) {
      if (const auto field = field_after(other)) return fmt::format("{}{}", timm, *field);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> vit_prefix_in(std::string_view name) {
  for (const std::string_view end :
       {"embeddings.cls_token", "embeddings.patch_embeddings.projection.weight", "cls_token", "patch_embed.proj.weight",
        "class_token", "conv_proj.weight", "class_embedding"}) {
    if (!name.ends_with(end)) continue;
    const std::string_view prefix = name.substr(0, name.size() - end.size());
    if (prefix.empty() || prefix.ends_with('.')) return std::string(prefix);
  }
  return std::nullopt;
}

std::optional<std::string> timm_name_of(std::string_view name) {
  int block = 0;
  if (take(name, "blocks.", block)) {
    take(name, ".", block);  // dinov2 trains them in chunks, and numbers them throughout.
  } else if (!take(name, "encoder.layer.", block) && !take(name, "layers.", block) &&
             !take(name, "encoder.layers.encoder_layer_", block)) {
    return among(outer_synonyms, name);
  }
  const auto inner = take(name, ".") ? among(block_synonyms, name) : std::nullopt;
  return inner ? std::optional(fmt::format("blocks.{}.{}", block, *inner)) : std::nullopt;
}

std::string_view vit_variant_with(std::string_view name) {
  using Mark = std::pair<std::string_view, std::string_view>;
  for (const auto& [word, variant] : {Mark{"class_embedding", "CLIP's layout"},
                                      {"norm_pre.", "a norm before its first block, as CLIP has"},
                                      {"fc_norm.", "average pooling"},
                                      {"attn_pool.", "attention pooling"},
                                      {"dist_token", "a distillation token"},
                                      {"distillation_token", "a distillation token"},
                                      {"rope", "rotary positions"},
                                      {"storage_tokens", "DINOv3's rotary positions"},
                                      {"q_norm.", "normalised queries and keys"},
                                      {"rel_pos", "relative positions"},
                                      {"relative_position", "relative positions"},
                                      {"patch_embed.backbone.", "a convolutional stem"}}) {
    if (name.find(word) != std::string_view::npos) return variant;
  }
  return "";
}

}  // namespace tacit
