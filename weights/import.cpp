#include "weights/import.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "engine/error.h"
#include "io/stored_array.h"
#include "models/vit.h"
#include "weights/foreign_resnet.h"
#include "weights/foreign_vit.h"
#include "weights/traced_trunk.h"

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
    if (recorded != contents.metadata.end()) settings[spec.name] = printable(recorded->second);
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
  if (!vit) return {};
  return {
      .library = "timm",
      .arch_options = vit->details(),
      .made_for = {static_cast<int>(vit->grid.rows) * vit->patch, static_cast<int>(vit->grid.columns) * vit->patch}};
}

// An export as we wrote it may hold any trunk. One that was saved again, under other names, is read as others' files
// are. Sets `described` unless the model is only what the tensors suggest.
ForeignNetwork network_in(Safetensors contents, const std::string& file, bool& described) {
  const SettingTexts settings = exported_settings(contents);
  const bool exported = settings.contains("arch");
  ModelConfig config = read_model_config(file);  // It may refuse the folder, whoever wrote the weights.
  if (exported) config = config_of_export(ModelSpec::of_settings(settings));
  described = exported || (!config.library.empty() && !config.input.empty());
  ForeignNetwork network;
  if (holds_vit(contents.tensors)) {
    network = find_vit(std::move(contents.tensors), config, file);
  } else if (exported && holds_only_the_trunk(contents.tensors, Model(ModelSpec::of_settings(settings)))) {
    for (auto& [name, array] : contents.tensors) network.trunk[name] = {name, in_fp32(std::move(array))};
  } else {
    network = find_resnet(std::move(contents.tensors), file);
  }
  if (exported) network.settings.erase("resize-options");  // It records none where it has the default.
  for (const auto& [name, text] : config.input) network.settings[name] = text;
  for (const auto& [name, text] : settings) network.settings[name] = text;
  return network;
}

std::string network_in_words(const ModelSpec& model) {
  if (!model.arch_options.empty()) return fmt::format("{} ({})", model.arch, model.arch_options);
  return fmt::format("{} of width {}", model.arch, model.width);
}

// Flags may yet override the input, and a ViT's options.
void tell_import(const ForeignNetwork& network, const ModelSpec& model, bool described, Observer& observer) {
  const std::string left_out =
      network.left_out.empty() ? "" : printable(fmt::format("; left out: {}", fmt::join(network.left_out, ", ")));
  const std::optional<Vit> vit = Vit::named(model.arch, model.trunk_options());
  if (!vit) {
    observer.note(fmt::format("import  {}, width {}, {} stem{}", model.arch, model.width,
                              model.small_stem ? "small" : "large", left_out));
    if (described || !model.arch.starts_with("resnet")) return;
    return observer.note(
        fmt::format("        no tensor tells these, so unless --arch-options says otherwise: {}last-stride=2",
                    model.small_stem ? "stem-padding=1," : ""));
  }
  observer.note(
      fmt::format("import  {}, for images of {}{}", network_in_words(model), to_string(model.image_size), left_out));
  if (described) return;
  observer.note(fmt::format(
      "        read as {}'s: heads={}, and {} statistics; --arch-options and --pixel-statistics can correct that",
      network.library, vit->heads, model.statistics_name));
}

}  // namespace

Checkpoint import_weights(Safetensors contents, const std::string& file, Observer& observer) {
  bool described = false;
  ForeignNetwork network = network_in(std::move(contents), file, described);
  const Model model(ModelSpec::of_settings(network.settings));
  Checkpoint weights{.model = model.spec()};
  const auto refuse = [&](const std::string& fault) {
    throw InputError(fmt::format("{} looks like a {}, but {}. Use the whole weights of a plain {}.", file,
                                 network_in_words(model), fault, model.arch_options.empty() ? "ResNet" : "ViT"));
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

  tell_import(network, model, described, observer);
  return weights;
}

}  // namespace tacit
