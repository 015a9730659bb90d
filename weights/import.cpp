#include "weights/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "engine/error.h"
#include "io/inert_text.h"
#include "io/stored_array.h"
#include "models/vit.h"
#include "weights/foreign_resnet.h"
#include "weights/foreign_vit.h"
#include "weights/grey_stem.h"
#include "weights/import_notes.h"
#include "weights/model_folder.h"
#include "weights/traced_trunk.h"
#include "weights/training_config.h"

namespace tacit {
namespace {

bool is_finite(const Array& array) {
  const std::span values(reinterpret_cast<const float*>(array.bytes.data()), array.count());
  constexpr uint32_t exponent = 0x7f800000;
  bool finite = true;
  for (const float value : values) finite &= (std::bit_cast<uint32_t>(value) & exponent) != exponent;
  return finite;
}

// An export of ours records its model's settings. Empty for any other file.
SettingTexts exported_settings(const Safetensors& contents) {
  SettingTexts settings;
  for (const SettingSpec& spec : model_settings()) {
    const auto recorded = contents.metadata.find("setting." + spec.name);
    if (recorded != contents.metadata.end()) settings[spec.name] = inert(recorded->second);
  }
  return settings;
}

bool holds_only_the_trunk(const NamedArrays& tensors, const Model& model) {
  const TracedTrunk trunk(model);
  const auto& declared = trunk.tensors();
  return std::ssize(declared) == std::ssize(tensors) &&
         std::ranges::all_of(declared, [&](const auto& tensor) { return tensors.contains(tensor.first); });
}

ModelConfig config_of_export(const ModelSpec& model) {
  const std::optional<Vit> vit = Vit::named(model.arch, model.trunk_options());
  if (!vit) return {.whole = true};
  return {.library = "timm",
          .arch_options = vit->details(),
          .whole = true,
          .made_for = {static_cast<int>(vit->grid.rows) * vit->patch, static_cast<int>(vit->grid.columns) * vit->patch},
          .input = {{"image-size", to_string(model.image_size)}}};
}

// A folder's config may refuse it, whoever wrote the weights.
ModelConfig config_of(const Safetensors& contents, const std::string& file) {
  const ModelConfig config = read_model_config(file);
  const SettingTexts settings = exported_settings(contents);
  if (settings.contains("arch")) return config_of_export(ModelSpec::of_settings(settings));
  return config.whole || !config.input.empty() || !config.unread.empty() ? config
                                                                         : read_training_config(contents, file);
}

// An export as we wrote it may hold any trunk. One that was saved again, under other names, is read as others' files
// are.
ForeignNetwork network_in(Safetensors contents, const ModelConfig& config, const std::string& file) {
  const SettingTexts settings = exported_settings(contents);
  const bool exported = settings.contains("arch");
  ForeignNetwork network;
  if (holds_vit(contents.tensors)) {
    network = find_vit(std::move(contents.tensors), config, file);
  } else if (exported && holds_only_the_trunk(contents.tensors, Model(ModelSpec::of_settings(settings)))) {
    for (auto& [name, array] : contents.tensors) network.trunk[name] = {name, in_fp32(std::move(array))};
  } else {
    network = find_resnet(std::move(contents.tensors), config, file);
  }
  if (exported) network.settings.erase("resize-options");  // It records none where it has the default.
  for (const auto& [name, text] : config.input) {
    if (name == "resize-options") {
      network.add_to(name, text);
    } else {
      network.settings[name] = text;
    }
  }
  for (const auto& [name, text] : settings) network.settings[name] = text;
  return network;
}

// The first convolution's, [filters, channels, size, size]. Null if there are none, which is refused later by name.
ForeignNetwork::Tensor* first_filters(ForeignNetwork& network) {
  for (const char* name : {"conv1.weight", "patch_embed.proj.weight"}) {
    const auto found = network.trunk.find(name);
    if (found != network.trunk.end() && found->second.array.shape.size() == 4) return &found->second;
  }
  return nullptr;
}

void take_channels(ForeignNetwork& network, const ModelConfig& config, const std::string& file) {
  ForeignNetwork::Tensor* filters = first_filters(network);
  if (filters == nullptr) return;
  const int64_t channels = filters->array.shape[1];
  if (config.channels != 0 && config.channels != channels) {
    throw InputError(fmt::format("{}, but {} takes {}. Correct it.", config.channels_origin,
                                 printable(filters->name_in_file), channels));
  }
  if (channels < 1 || channels > max_bands) {
    throw InputError(fmt::format("{} is for images of {} channels, as {} shows, and tacit reads 1 to {}.", file,
                                 channels, printable(filters->name_in_file), max_bands));
  }
  if (channels != 1 && channels != 3) network.settings.emplace("bands", fmt::format("all/{}", channels));
  if (channels != 1) return;
  network.grey = true;
  filters->array = spread_over_rgb(filters->array);
  network.settings["pixel-statistics"] =
      to_text(grey_statistics(ModelSpec::of_settings(network.settings).pixel_statistics));
}

}  // namespace

Checkpoint import_weights(Safetensors contents, const std::string& file, Observer& observer) {
  const ModelConfig config = config_of(contents, file);
  ForeignNetwork network = network_in(std::move(contents), config, file);
  take_channels(network, config, file);
  const Model model(ModelSpec::of_settings(network.settings));
  Checkpoint weights{.model = model.spec()};
  const auto refuse = [&](const std::string& fault) {
    throw InputError(fmt::format("{} looks like a {}, but {}. Use the whole weights of a plain {}.", file,
                                 network_in_words(model), fault, model.is_transformer() ? "ViT" : "ResNet"));
  };

  for (const auto& [name, shape] : TracedTrunk(model).tensors()) {
    auto found = network.trunk.extract(name);
    if (!found) refuse(fmt::format("{}{} is missing", printable(network.prefix), name));
    auto& [name_in_file, array] = found.mapped();
    if (array.shape != shape) {
      refuse(fmt::format("{} has the shape {} and not {}", printable(name_in_file), to_string(array.shape),
                         to_string(shape)));
    }
    if (!is_finite(array)) refuse_damaged(file, printable(name_in_file) + " is not finite");
    weights.tensors["encoder." + name] = std::move(array);
  }
  if (!network.trunk.empty()) refuse("it also has " + printable(network.trunk.begin()->second.name_in_file));
  for (auto& [name, array] : network.heads) weights.tensors["encoder." + name] = std::move(array);
  weights.model.head = projection_among(weights.tensors);
  weights.model.predictor = prediction_among(weights.tensors);

  tell_import(network, config, model, observer);
  return weights;
}

}  // namespace tacit
