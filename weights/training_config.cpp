#include "weights/training_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "engine/error.h"
#include "io/text.h"
#include "io/torch_file.h"
#include "weights/published_input.h"
#include "weights/timm_config.h"

namespace tacit {
namespace {

// Other programs give the same keys other types. Empty unless it is text.
std::string word_at(const JsonConfig& config, const std::string& key) {
  return config.has(key) && config.object()[key].is_string() ? config.text(key) : "";
}

// Its checkpoints repeat "args.model" as "arch", and have the version 2.
std::optional<ModelConfig> of_timm_training(const JsonConfig& saved) {
  const JsonConfig arguments = saved.within("args");
  const std::string given = word_at(arguments, "model"), name = given.substr(0, given.find('.'));
  if (given.empty() || given != word_at(saved, "arch")) return std::nullopt;
  if (!is_plain_timm_model(name)) {
    // "hf-hub:..." and "local-dir:..." do not say what the model is.
    const bool is_timms = saved.has("version") && saved.object()["version"] == 2 && given.find(':') == given.npos;
    if (is_timms) saved.refuse("arch", not_a_known_model);
    return std::nullopt;
  }
  require_timm_pooling(name, arguments, "gp");
  ModelConfig model = timm_network(name, arguments.within("model_kwargs"));
  model.whole = arguments.object().contains("model_kwargs");
  model.input = input_of_timm_training(arguments);
  if (name.starts_with("deit")) model.input.emplace("pixel-statistics", "imagenet");
  model.origin = "timm's arguments";
  return model;
}

bool has_small_stems(const NamedArrays& tensors) {
  return std::ranges::none_of(
      tensors, [](const auto& tensor) { return tensor.second.shape.size() == 4 && tensor.second.shape[3] > 3; });
}

// Its newer settings are nested, and its older ones flat.
std::optional<ModelConfig> of_solo_learn(const JsonConfig& settings, const NamedArrays& tensors) {
  const bool nested = settings.within("backbone").has("name");
  const bool flat = settings.has("backbone_args") || settings.has("cifar") || settings.has("encoder_args");
  const std::string data = word_at(nested ? settings.within("data") : settings, "dataset");
  if (word_at(settings, "method").empty() || data.empty() || !(nested || flat)) return std::nullopt;

  ModelConfig model{.origin = "solo-learn's settings"};
  if (has_small_stems(tensors) && (data == "cifar10" || data == "cifar100")) model.resnet_options = "stem-padding=2";
  using Statistics = std::pair<std::string_view, const char*>;
  for (const auto& [set, statistics] : {Statistics{"cifar10", "0.4914,0.4822,0.4465/0.247,0.2435,0.2616"},
                                        {"cifar100", "0.5071,0.4865,0.4409/0.2673,0.2564,0.2762"},
                                        {"stl10", "0.4914,0.4823,0.4466/0.247,0.243,0.261"}}) {
    if (data == set) model.input["pixel-statistics"] = statistics;
  }
  return model;
}

// Its file lies in the folder of its checkpoints. One that cannot be read is some other program's.
JsonConfig solo_learn_file_beside(const std::filesystem::path& checkpoint) try {
  return JsonConfig(checkpoint.extension() == ".ckpt" ? checkpoint.parent_path() / "args.json" : "");
} catch (const InputError&) {
  return JsonConfig(std::filesystem::path());
}

// Re-identification's programs say "last_stride" or "LAST_STRIDE", at any depth, and lightning-bolts "maxpool1".
void find_resnet_options(const nlohmann::json& settings, std::string& options) {
  if (!settings.is_object()) return;
  for (const auto& [key, value] : settings.items()) {
    if (sources::is_one_of(key, {"last_stride"}) && (value == 1 || value == 2)) {
      options += fmt::format(",last-stride={}", value.get<int>());
    } else if (key == "maxpool1" && value.is_boolean()) {
      options += value.get<bool>() ? ",stem-pool=max" : ",stem-pool=none";
    }
    find_resnet_options(value, options);
  }
}

}  // namespace

ModelConfig read_training_config(const Safetensors& contents, const std::filesystem::path& file) {
  const auto text = contents.metadata.find(torch_settings_key);
  if (text == contents.metadata.end()) return {};
  const JsonConfig saved = JsonConfig::of_text(text->second, file.string());
  if (const auto model = of_timm_training(saved)) return *model;

  const JsonConfig hyper = saved.within("hyper_parameters");
  for (const JsonConfig& settings : {hyper, hyper.within("cfg"), solo_learn_file_beside(file)}) {
    if (const auto model = of_solo_learn(settings, contents.tensors)) return *model;
  }

  ModelConfig model{.origin = "the checkpoint's settings"};
  find_resnet_options(saved.object(), model.resnet_options);
  model.resnet_options.erase(0, 1);
  if (const JsonConfig normalising = saved.within("lightly_train").within("normalize_args"); !normalising.empty()) {
    model.input["pixel-statistics"] = statistics_in(normalising);
  }
  return model;
}

}  // namespace tacit
