#include "weights/timm_config.h"

#include <fmt/core.h>

#include <sstream>

#include "io/text.h"
#include "weights/foreign_network.h"
#include "weights/published_input.h"
#include "weights/transformers_config.h"

namespace tacit {
namespace {

// Each list has the keys that are read, that show in the tensors, or that the features do not depend on.
constexpr std::string_view timm_keys =
    "architecture do_pooling global_pool label_descriptions label_names labels model_args num_classes num_features "
    "pretrained_cfg";
constexpr std::string_view timm_argument_keys =
    "attn_drop_rate device drop_block_rate drop_path_rate drop_rate dtype exportable global_pool in_chans no_jit "
    "num_classes patch_drop_rate pos_drop_rate pretrained_strict proj_drop_rate scriptable";
constexpr std::string_view timm_resnet_keys = "channels layers stem_width zero_init_last";
constexpr std::string_view timm_vit_keys =
    "depth dynamic_img_size embed_dim fix_init img_size init_values mlp_ratio no_embed_class num_heads patch_size "
    "pool_include_prefix qkv_bias reg_tokens weight_init";

// timm spells a variant in its name, as in "vit_base_patch16_clip_224", so every word must be a harmless one.
bool is_plain_timm_vit(const std::string& name) {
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

// A model keeps the heads of its name when an argument changes its width.
int heads_of_timm_name(const std::string& name, const JsonConfig& arguments) {
  using Heads = std::pair<std::string_view, int>;
  for (const auto& [size, heads] : {Heads{"_tiny", 3}, {"_small", 6}, {"_medium", 8}, {"_base", 12}, {"_large", 16}}) {
    if (mentions(name, size) && !mentions(name, "_plus")) return heads;
  }
  arguments.refuse("embed_dim", "and tacit cannot tell how many heads share that. Add \"num_heads\" beside it.");
}

ModelConfig timm_vit(const std::string& name, const JsonConfig& arguments) {
  const nlohmann::json usual{{"class_token", true},      {"pos_embed", "learn"},   {"qk_norm", false},
                             {"pre_norm", false},        {"fc_norm", false},       {"final_norm", true},
                             {"dynamic_img_pad", false}, {"proj_bias", true},      {"act_layer", "gelu"},
                             {"scale_attn_norm", false}, {"scale_mlp_norm", false}};
  arguments.without(usual, not_a_plain_vit).require_known({timm_argument_keys, timm_vit_keys});
  ModelConfig vit{.library = "timm",
                  .arch_options = "resizing=antialiased" + arguments.option("depth", "depth", 1, 256) +
                                  arguments.option("num_heads", "heads", 1, 256),
                  .made_for = arguments.size("img_size").value_or(ImageSize())};
  if (arguments.has("embed_dim") && !arguments.has("num_heads")) {
    vit.arch_options += fmt::format(",heads={}", heads_of_timm_name(name, arguments));
  }
  return vit;
}

ModelConfig timm_resnet(const JsonConfig& arguments) {
  const nlohmann::json usual{{"act_layer", "relu"},
                             {"output_stride", 32},
                             {"cardinality", 1},
                             {"base_width", 64},
                             {"stem_type", ""},
                             {"avg_down", false},
                             {"down_kernel_size", 1},
                             {"replace_stem_pool", false},
                             {"block_reduce_first", 1},
                             {"norm_layer", "batchnorm2d"},
                             {"block_args", nlohmann::json::object()}};
  arguments.without(usual, not_a_plain_resnet).require_known({timm_argument_keys, timm_resnet_keys});
  return {};
}

}  // namespace

bool is_plain_timm_resnet(const std::string& name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with("resnet");
}

bool is_plain_timm_model(const std::string& name) { return is_plain_timm_resnet(name) || is_plain_timm_vit(name); }

void require_timm_pooling(const std::string& name, const JsonConfig& config, const std::string& key) {
  const std::string pool = config.text(key);
  if (is_plain_timm_resnet(name)) {
    if (!sources::is_one_of(pool, {"", "avg", "fast", "fastavg", "fast_avg"})) config.refuse(key, not_a_plain_resnet);
  } else if (!sources::is_one_of(pool, {"", "token"})) {
    config.refuse(key, not_a_plain_vit);
  }
}

ModelConfig timm_network(const std::string& name, const JsonConfig& arguments) {
  require_timm_pooling(name, arguments, "global_pool");
  ModelConfig model = is_plain_timm_resnet(name) ? timm_resnet(arguments) : timm_vit(name, arguments);
  read_channels(model, arguments, "in_chans");
  return model;
}

ModelConfig timm_config(const JsonConfig& config) {
  const std::string name = config.text("architecture");
  if (!is_plain_timm_model(name)) config.refuse("architecture", not_a_known_model);
  require_timm_pooling(name, config, "global_pool");
  const JsonConfig arguments = config.within("model_args");
  if (config.has("model_args") && !config.object()["model_args"].is_object()) {
    config.refuse("model_args", "which must be an object. Correct it.");
  }
  ModelConfig model = timm_network(name, arguments);
  model.whole = true;

  // Old configs have the preprocessing at their top, and transformers adds its own keys to those that it saves.
  const bool nested = config.has("pretrained_cfg");
  const JsonConfig pretrained = nested ? config.within("pretrained_cfg") : config;
  config.require_known({timm_keys, common_transformers_keys, nested ? "" : timm_pretrained_keys});
  if (nested) pretrained.require_known({timm_pretrained_keys});
  model.input = input_of_timm(pretrained);
  if (!arguments.has("img_size")) {
    model.made_for = pretrained.size("input_size").value_or(ImageSize());
  } else if (pretrained.flag("fixed_input_size", false) && !arguments.flag("dynamic_img_size", false)) {
    model.input["image-size"] = to_string(model.made_for);  // It takes no other.
  }
  return model;
}

}  // namespace tacit
