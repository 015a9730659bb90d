#include "train/exchange/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "data/stored_array.h"
#include "train/exchange/names.h"
#include "train/exchange/traced_trunk.h"

namespace tacit {
namespace {

// Guesses the model from its tensors. No guess rests on one tensor, so that one that is missing or mis-shaped is
// the one that the check then names.
class ModelGuess {
 public:
  explicit ModelGuess(const ForeignNetwork& network) : trunk_(network.trunk) {}

  SettingTexts settings() const {
    const int64_t stem = median({{"conv1.weight", 0}, {"layer1.0.conv1.weight", 1}, {"layer1.0.bn1.weight", 0}});
    if (blocks_in(4) == 0 && has("layer2.0.shortcut.")) return wide_resnet(stem);
    const bool small = size("conv1.weight", 2) == 3;
    const bool widened = stem > 64 && stem % 64 == 0;  // Named as suncet does.
    return {{"arch", nearest_resnet() + (widened ? fmt::format("w{}", stem / 64) : "")},
            {"width", width(widened ? 1 : static_cast<double>(stem) / 64)},
            {"stem", small ? "small" : "large"},
            {"image-size", small ? "32x32" : "224x224"},
            {"pixel-statistics", small ? "cifar10" : "imagenet"}};
  }

 private:
  static std::string width(double value) { return fmt::format("{}", std::clamp(value, 0.01, 64.)); }

  SettingTexts wide_resnet(int64_t stem) const {
    const int64_t first_stage =
        median({{"layer1.0.conv1.weight", 0}, {"layer1.0.conv2.weight", 0}, {"layer1.0.bn2.weight", 0}});
    const int blocks = std::max({blocks_in(1), blocks_in(2), blocks_in(3)});
    const int64_t widening = std::clamp<int64_t>(first_stage / std::max<int64_t>(stem, 1), 1, 64);
    return {{"arch", fmt::format("wide_resnet{}w{}", 6 * blocks + 4, widening)},
            {"width", width(static_cast<double>(stem) / 16)},
            {"stem", "small"},
            {"image-size", "32x32"},
            {"pixel-statistics", "cifar10"}};
  }

  std::string nearest_resnet() const {
    const bool bottleneck = has("layer1.0.conv3.") + has("layer1.0.bn3.") + has("layer2.0.conv3.") >= 2;
    const auto distance = [&](const char* name) {
      const ResNet resnet = ResNet::named(name);
      int blocks = resnet.bottleneck == bottleneck ? 0 : 1000;
      for (int stage = 0; stage < 4; ++stage) blocks += std::abs(resnet.blocks[stage] - blocks_in(stage + 1));
      return blocks;
    };
    return std::ranges::min({"resnet200", "resnet152", "resnet101", "resnet50", "resnet34", "resnet18"}, {}, distance);
  }

  bool has(const std::string& start) const {
    const auto next = trunk_.lower_bound(start);
    return next != trunk_.end() && next->first.starts_with(start);
  }
  int blocks_in(int stage) const {
    int blocks = 200;
    while (blocks > 0 && !has(fmt::format("layer{}.{}.", stage, blocks - 1))) --blocks;
    return blocks;
  }
  // 0 if there is no such axis.
  int64_t size(const char* name, size_t axis) const {
    const auto found = trunk_.find(name);
    return found != trunk_.end() && axis < found->second.array.shape.size() ? found->second.array.shape[axis] : 0;
  }
  int64_t median(std::initializer_list<std::pair<const char*, size_t>> axes) const {
    std::vector<int64_t> sizes;
    for (const auto& [name, axis] : axes) sizes.push_back(size(name, axis));
    std::ranges::sort(sizes);
    return sizes[sizes.size() / 2];
  }

  const std::map<std::string, ForeignNetwork::Tensor>& trunk_;
};

bool is_finite(const Array& array) {
  const std::span values(reinterpret_cast<const float*>(array.bytes.data()), array.count());
  constexpr uint32_t exponent = 0x7f800000;
  bool finite = true;
  for (const float value : values) finite &= (std::bit_cast<uint32_t>(value) & exponent) != exponent;
  return finite;
}

}  // namespace

Checkpoint import_weights(Safetensors contents, const std::string& file, Observer& observer) {
  ForeignNetwork network = find_network(std::move(contents.tensors), file);
  Checkpoint weights{.settings = ModelGuess(network).settings()};
  for (const SettingSpec& spec : model_settings()) {  // An export of ours records them.
    const auto recorded = contents.metadata.find("setting." + spec.name);
    if (recorded != contents.metadata.end()) weights.settings[spec.name] = printable(recorded->second);
  }
  const Model model = Model::recorded_in(weights.settings);
  const auto refuse = [&](const std::string& fault) {
    throw InputError(fmt::format("{} looks like a {} of width {}, but {}. Use the whole weights of a plain ResNet.",
                                 file, weights.settings.at("arch"), weights.settings.at("width"), fault));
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

  std::string left_out;
  for (const std::string& part : network.left_out) left_out += (left_out.empty() ? "; left out: " : ", ") + part;
  // The image size and the pixel statistics are left out, as flags may override them.
  observer.note(fmt::format("import  {}, width {}, {} stem{}", weights.settings.at("arch"),
                            weights.settings.at("width"), weights.settings.at("stem"), printable(left_out)));
  return weights;
}

}  // namespace tacit
