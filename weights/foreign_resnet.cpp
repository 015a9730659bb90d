#include "weights/foreign_resnet.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/error.h"
#include "io/stored_array.h"
#include "models/resnet.h"
#include "weights/chosen_network.h"
#include "weights/resnet_layouts.h"

namespace tacit {
namespace {

// What comes before "layer1.0.", in the names that have that.
std::set<std::string> resnet_prefixes(const NamedArrays& tensors, std::string_view file) {
  std::set<std::string> prefixes;
  for (const auto& [name, array] : tensors) {
    if (const size_t at = ("." + name).find(".layer1.0."); at != name.npos) prefixes.insert(name.substr(0, at));
  }
  if (!prefixes.empty()) return prefixes;
  const std::string example = tensors.empty() ? "no tensors" : "tensors such as " + printable(tensors.begin()->first);
  throw InputError(
      fmt::format("{} holds {}, and no ResNet or ViT under the names of torchvision, timm, transformers or "
                  "moco.tensorflow. Use one of those.",
                  file, example));
}

// An nn.Sequential runs its children and nothing else. The usual stem is four: a convolution, its norm, a ReLU and a
// pool. Of those, CIFAR's networks drop the pool, some for re-identification the ReLU, and lightly's own ResNet both.
std::string options_of_sequential(int stem_children, bool small_stem) {
  if (stem_children == 2) return "stem-pool=none,stem-activation=none";
  return stem_children == 3 && !small_stem ? "stem-activation=none" : "";
}

// Whether the first word of a name is like those of a ResNet's trunk. A variant's further layers are thus not taken for
// a head and left out, but refused.
bool is_trunk_part(std::string_view word) {
  int number = 0;
  return word == "maxpool" ||
         ((take(word, "conv", number) || take(word, "bn", number) || take(word, "layer", number)) && word.empty());
}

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
      const ResNet resnet = ResNet::named(name).value_or(ResNet());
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

}  // namespace

ForeignNetwork find_resnet(NamedArrays tensors, const ModelConfig& config, std::string_view file) {
  RenamedTensors all = as_torchvision(std::move(tensors));
  NetworkCandidates candidates{.kind = "ResNet", .prefixes = resnet_prefixes(all.arrays, file)};
  for (const auto& [prefix, children] : all.stem_children) candidates.numbered.insert(prefix);
  ForeignNetwork network;
  choose_network(network, candidates, all.arrays, file);
  for (auto& [full_name, array] : all.arrays) {
    std::string_view name = full_name;
    if (!take(name, network.prefix)) continue;
    const std::string_view part = name.substr(0, name.find('.'));
    if (is_trunk_part(part)) {
      network.trunk[std::string(name)] = {all.names_in_file.at(full_name), std::move(array)};
    } else if (part == "fc" || part == "pred") {
      network.heads.emplace(name, std::move(array));
    } else if (network.left_out.empty() || network.left_out.back() != part) {
      network.left_out.emplace_back(part);
    }
  }
  network.settings = ModelGuess(network).settings();
  if (network.settings.at("stem") == "large") {  // As the library's own ImageNet models are shown an image.
    network.settings["resize-options"] = all.of_transformers ? "filter=bicubic,rounding=down" : "filter=bilinear";
  }
  if (const auto stem = all.stem_children.find(network.prefix); stem != all.stem_children.end()) {
    network.add_to("arch-options", options_of_sequential(stem->second, network.settings.at("stem") == "small"));
  }
  if (network.settings.at("arch").starts_with("resnet")) network.add_to("arch-options", config.resnet_options);
  return network;
}

}  // namespace tacit
