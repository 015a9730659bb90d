#include "weights/import.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "engine/error.h"
#include "io/stored_array.h"
#include "weights/foreign_resnet.h"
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

// An export as we wrote it may hold any trunk. One that was saved again, under other names, is read as others' files
// are.
ForeignNetwork network_in(Safetensors contents, const std::string& file) {
  const SettingTexts settings = exported_settings(contents);
  ForeignNetwork network;
  if (settings.contains("arch") && holds_only_the_trunk(contents.tensors, Model(ModelSpec::of_settings(settings)))) {
    for (const auto& [name, array] : contents.tensors) network.trunk[name] = {name, array.as(DType::f32)};
  } else {
    network = find_resnet(std::move(contents.tensors), file);
  }
  for (const auto& [name, text] : settings) network.settings[name] = text;
  return network;
}

}  // namespace

Checkpoint import_weights(Safetensors contents, const std::string& file, Observer& observer) {
  ForeignNetwork network = network_in(std::move(contents), file);
  const Model model(ModelSpec::of_settings(network.settings));
  Checkpoint weights{.model = model.spec()};
  const auto refuse = [&](const std::string& fault) {
    throw InputError(fmt::format("{} looks like a {} of width {}, but {}. Use the whole weights of a plain ResNet.",
                                 file, model.arch, model.width, fault));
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

  // The image size and the pixel statistics are left out, as flags may override them.
  const std::string left_out = fmt::format("; left out: {}", fmt::join(network.left_out, ", "));
  observer.note(fmt::format("import  {}, width {}, {} stem{}", model.arch, model.width,
                            model.small_stem ? "small" : "large", network.left_out.empty() ? "" : printable(left_out)));
  return weights;
}

}  // namespace tacit
