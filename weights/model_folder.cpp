#include "weights/model_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "io/text.h"
#include "weights/foreign_network.h"
#include "weights/published_input.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::array weights_names{"model.safetensors", "pytorch_model.bin"};

constexpr std::string_view not_a_plain_resnet = "which is not torchvision's ResNet. Use a plain one.";
constexpr std::string_view not_a_plain_vit =
    "which tacit's ViT does not compute. Use a plain ViT, DeiT, DINO or DINOv2.";
constexpr std::string_view not_a_known_model =
    "an architecture that tacit lacks. Use a plain ResNet, or a plain ViT, DeiT, DINO or DINOv2.";

// timm's "resnet50" and "tv_resnet50", and not its "resnetblur50" or "resnet50d".
bool is_plain_resnet(const std::string& name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with("resnet");
}

// timm spells a variant in its name, as in "vit_base_patch16_clip_224", so every word must be a harmless one.
bool is_plain_vit(const std::string& name) {
  std::istringstream words(name);
  std::string word;
  if (!std::getline(words, word, '_') || !sources::is_one_of(word, {"vit", "deit", "deit3", "flexivit"})) return false;
  while (std::getline(words, word, '_')) {
    std::string_view number = word;
    if (!take(number, "patch")) take(number, "reg");
    if (!sources::is_digits(number) &&
        !sources::is_one_of(word, {"tiny", "small", "medium", "base", "large", "huge", "giant", "gigantic", "so400m",
                                   "plus", "36x1", "dino", "dinov2", "tipsv2", "in21k", "miil", "sam"})) {
      return false;
    }
  }
  return true;
}

// Appends ",OURS=VALUE" if the config has their key.
void state_option(std::string& options, const JsonConfig& config, const char* theirs, const char* ours, double least,
                  double most) {
  if (config.has(theirs)) options += fmt::format(",{}={}", ours, config.number(theirs, 0, least, most));
}

ModelConfig timm_vit_config(const JsonConfig& config, const JsonConfig& pretrained) {
  const JsonConfig arguments = config.within("model_args");
  for (const JsonConfig* part : {&config, &arguments}) {
    if (!part->text("global_pool").empty()) part->require("global_pool", "token", not_a_plain_vit);
  }
  const nlohmann::json usual{{"in_chans", 3},       {"class_token", true},      {"pos_embed", "learn"},
                             {"qk_norm", false},    {"pre_norm", false},        {"fc_norm", false},
                             {"final_norm", true},  {"dynamic_img_pad", false}, {"proj_bias", true},
                             {"act_layer", "gelu"}, {"scale_attn_norm", false}, {"scale_mlp_norm", false}};
  for (const auto& [key, value] : arguments.object().items()) {
    // These are read below, show in the tensors, or matter only to training.
    const bool harmless =
        key.ends_with("_rate") ||
        sources::is_one_of(key, {"img_size", "patch_size", "embed_dim", "depth", "num_heads", "mlp_ratio", "qkv_bias",
                                 "init_values", "reg_tokens", "no_embed_class", "num_classes", "global_pool",
                                 "dynamic_img_size", "weight_init", "fix_init"});
    if (!harmless) arguments.require(key, usual.value(key, nlohmann::json()), not_a_plain_vit);
  }
  ModelConfig vit{.library = "timm", .arch_options = "resizing=antialiased"};
  state_option(vit.arch_options, arguments, "num_heads", "heads", 1, 256);
  state_option(vit.arch_options, arguments, "depth", "depth", 1, 256);
  vit.made_for = arguments.size("img_size").value_or(pretrained.size("input_size").value_or(ImageSize()));
  return vit;
}

ModelConfig transformers_vit_config(const JsonConfig& config, std::string_view type) {
  const bool swiglu = config.flag("use_swiglu_ffn", false), registers = type == "dinov2_with_registers";
  if (!swiglu && config.text("hidden_act") != "gelu_python") config.require("hidden_act", "gelu", not_a_plain_vit);
  config.require("num_channels", 3, not_a_plain_vit);
  config.require("is_causal", false, not_a_plain_vit);
  ModelConfig vit{.library = "transformers", .made_for = config.size("image_size").value_or(ImageSize())};
  vit.arch_options = fmt::format(
      "heads={},epsilon={},resizing={},mlp={},registers={}", config.number("num_attention_heads", 12, 1, 256),
      config.number("layer_norm_eps", type == "vit" ? 1e-12 : 1e-6, 1e-20, 1), registers ? "antialiased" : "plain",
      swiglu ? "swiglu" : "gelu", registers ? config.number("num_register_tokens", 4, 0, 256) : 0);
  state_option(vit.arch_options, config, "hidden_size", "dim", 1, 4096);
  state_option(vit.arch_options, config, "num_hidden_layers", "depth", 1, 256);
  if (type != "vit") vit.arch_options += ",layer-scale=1e-5";
  return vit;
}

void require_plain_resnet(const JsonConfig& config) {
  config.require("hidden_act", "relu", not_a_plain_resnet);
  config.require("downsample_in_first_stage", false, not_a_plain_resnet);
  config.require("downsample_in_bottleneck", false, not_a_plain_resnet);
}

// As a detector has. Its own way of preparing images is not that ResNet's.
bool has_resnet_backbone(const JsonConfig& config) {
  const JsonConfig backbone = config.within("backbone_config");
  if (backbone.text("model_type") == "resnet") {
    require_plain_resnet(backbone);
    return true;
  }
  return is_plain_resnet(backbone.text("backbone")) ||
         (config.has("backbone") && config.object()["backbone"].is_string() &&
          is_plain_resnet(config.text("backbone")));
}

ModelConfig timm_config(const JsonConfig& config) {
  const std::string name = config.text("architecture");
  const JsonConfig pretrained = config.has("pretrained_cfg") ? config.within("pretrained_cfg") : config;
  if (!is_plain_resnet(name) && !is_plain_vit(name)) config.refuse("architecture", not_a_known_model);
  ModelConfig model = is_plain_vit(name) ? timm_vit_config(config, pretrained) : ModelConfig();
  if (pretrained.has("input_size") || pretrained.has("mean")) model.input = input_of_timm(pretrained);
  return model;
}

}  // namespace

std::optional<fs::path> weights_in_model_folder(const fs::path& folder) {
  for (const char* name : weights_names) {
    if (std::error_code absent; fs::exists(folder / name, absent)) return folder / name;
  }
  return std::nullopt;
}

ModelConfig read_model_config(const fs::path& weights) {
  if (std::ranges::count(weights_names, weights.filename()) == 0) return {};
  const JsonConfig config(weights.parent_path() / "config.json");
  if (config.has("architecture")) return timm_config(config);

  const std::string type = config.text("model_type");
  ModelConfig model;
  if (type == "vit" || type == "dinov2" || type == "dinov2_with_registers") {
    model = transformers_vit_config(config, type);
  } else if (type.empty() || type == "resnet") {
    require_plain_resnet(config);
  } else if (has_resnet_backbone(config)) {
    return {};
  } else {
    config.refuse("model_type", not_a_known_model);
  }
  const JsonConfig processor(weights.parent_path() / "preprocessor_config.json");
  if (!processor.empty()) model.input = input_of_transformers(processor, type);
  return model;
}

}  // namespace tacit
