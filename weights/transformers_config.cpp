#include "weights/transformers_config.h"

#include <fmt/core.h>

#include "weights/foreign_network.h"

namespace tacit {
namespace {

// Each list has the keys that are read, that show in the tensors, or that the features do not depend on.
constexpr std::string_view transformers_resnet_keys =
    "depths downsample_in_bottleneck embedding_size hidden_sizes image_size layer_type num_channels";
constexpr std::string_view transformers_vit_keys =
    "apply_layernorm attention_probs_dropout_prob drop_path_rate encoder_stride hidden_act hidden_dropout_prob "
    "hidden_size image_size intermediate_size interpolate_antialias interpolate_offset layer_norm_eps layerscale_value "
    "mlp_ratio num_attention_heads num_channels num_hidden_layers num_register_tokens patch_size pooler_act "
    "pooler_output_size qkv_bias reshape_hidden_states use_mask_token use_swiglu_ffn";

ModelConfig transformers_vit(const JsonConfig& config, std::string_view type) {
  const bool swiglu = config.flag("use_swiglu_ffn", false), registers = type == "dinov2_with_registers";
  if (!swiglu && config.text("hidden_act") != "gelu_python") config.require("hidden_act", "gelu", not_a_plain_vit);
  // Only a backbone heeds it.
  if (mentions(config.object().value("architectures", nlohmann::json()).dump(), "Backbone")) {
    config.require("apply_layernorm", true, not_a_plain_vit);
  }
  config.without({{"is_causal", false}, {"pruned_heads", nlohmann::json::object()}}, not_a_plain_vit)
      .require_known({common_transformers_keys, transformers_vit_keys});

  ModelConfig vit{.library = "transformers", .made_for = config.size("image_size").value_or(ImageSize())};
  vit.arch_options = fmt::format(
      "heads={},epsilon={},resizing={},mlp={},registers={}", config.number("num_attention_heads", 12, 1, 256),
      config.number("layer_norm_eps", type == "vit" ? 1e-12 : 1e-6, 1e-20, 1), registers ? "antialiased" : "plain",
      swiglu ? "swiglu" : "gelu", registers ? config.number("num_register_tokens", 4, 0, 256) : 0);
  vit.arch_options += config.option("hidden_size", "dim", 1, 4096);
  vit.arch_options += config.option("num_hidden_layers", "depth", 1, 256);
  if (type != "vit") vit.arch_options += ",layer-scale=1e-5";
  return vit;
}

ModelConfig transformers_resnet(const JsonConfig& config) {
  const JsonConfig rest = config.without(
      {{"hidden_act", "relu"}, {"downsample_in_first_stage", false}, {"pruned_heads", nlohmann::json::object()}},
      not_a_plain_resnet);
  ModelConfig resnet;
  if (!config.has("model_type")) {
    config.require("downsample_in_bottleneck", false, not_a_plain_resnet);
    resnet.unread = rest.unknown_keys({common_transformers_keys, transformers_resnet_keys});
    return resnet;
  }
  rest.require_known({common_transformers_keys, transformers_resnet_keys});
  if (config.flag("downsample_in_bottleneck", false) && config.text("layer_type") != "basic") {
    resnet.resnet_options = "stride-on=1x1";
  }
  return resnet;
}

}  // namespace

ModelConfig transformers_config(const JsonConfig& config) {
  const std::string type = config.text("model_type");
  const bool is_vit = type == "vit" || type == "dinov2" || type == "dinov2_with_registers";
  if (!is_vit && !type.empty() && type != "resnet") config.refuse("model_type", not_a_known_model);
  ModelConfig model = is_vit ? transformers_vit(config, type) : transformers_resnet(config);
  model.whole = !type.empty();
  read_channels(model, config, "num_channels");
  return model;
}

}  // namespace tacit
