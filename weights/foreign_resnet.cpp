#include "weights/foreign_resnet.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "engine/error.h"
#include "io/stored_array.h"
#include "models/resnet.h"

namespace tacit {
namespace {

constexpr size_t npos = std::string_view::npos;

// Layers count from 1 within a block, and 0 is its shortcut.
std::string layer_name(int stage, int block, int layer, bool norm) {
  const std::string part =
      layer == 0 ? fmt::format("downsample.{}", norm ? 1 : 0) : fmt::format("{}{}", norm ? "bn" : "conv", layer);
  return fmt::format("layer{}.{}.{}", stage + 1, block, part);
}

// ---- Hugging Face: "resnet.encoder.stages.0.layers.1.layer.2.convolution.weight" ----

std::optional<std::string> from_hugging_face(std::string_view name) {
  const size_t start = std::min(name.find("embedder.embedder."), name.find("encoder.stages."));
  if (start == npos) return std::nullopt;
  const std::string_view prefix = name.substr(0, start);
  name.remove_prefix(start);

  int stage = 0, block = 0, layer = -1;
  const bool stem = take(name, "embedder.embedder");
  if (!stem && !(take(name, "encoder.stages.", stage) && take(name, ".layers.", block))) return std::nullopt;
  const bool known = stem || take(name, ".shortcut") || take(name, ".layer.", layer);
  const bool norm = known && take(name, ".normalization");
  if (!norm && !(known && take(name, ".convolution"))) {  // Still in the trunk, so that it is refused by name.
    return fmt::format("{}layer{}.{}{}", prefix, stage + 1, block, name);
  }
  return fmt::format("{}{}{}", prefix,
                     !stem  ? layer_name(stage, block, layer + 1, norm)
                     : norm ? "bn1"
                            : "conv1",
                     name);
}

// ---- moco.tensorflow: "group0/block1/conv3_bn/mean/EMA:0" ----

bool is_tensorflow(const NamedArrays& tensors) {
  return std::ranges::any_of(tensors, [](const auto& tensor) { return tensor.first.starts_with("group0/block0/"); });
}

// Nothing for the key encoder, the queue, the optimiser's momentum and a probe's classifier.
std::optional<std::string> from_tensorflow(std::string_view name, bool mlp_head) {
  if (name.ends_with(":0")) name.remove_suffix(2);
  if (name.ends_with("/Momentum")) return std::nullopt;
  std::string layer;
  if (int stage = 0, block = 0, index = 0; take(name, "conv0")) {
    layer = take(name, "_bn") ? "bn1" : "conv1";
  } else if (take(name, "group", stage) && take(name, "/block", block)) {
    if (!take(name, "/convshortcut")) take(name, "/conv", index);
    layer = layer_name(stage, block, index, take(name, "_bn"));
  } else if (int width = 0; take(name, "linear", index) && take(name, "_", width)) {
    layer = mlp_head ? fmt::format("fc.{}", 2 * index) : "fc";
  } else {
    return std::nullopt;
  }
  static const std::map<std::string_view, std::string_view> fields{{"/W", ".weight"},
                                                                   {"/b", ".bias"},
                                                                   {"/gamma", ".weight"},
                                                                   {"/beta", ".bias"},
                                                                   {"/mean/EMA", ".running_mean"},
                                                                   {"/variance/EMA", ".running_var"}};
  return fields.contains(name) ? layer.append(fields.at(name)) : fmt::format("{}.{}", layer, name);
}

Array to_pytorch_layout(const std::string& name, Array array) {
  const Shape s = array.shape;
  if (name.ends_with(".running_var")) {  // Its batch norm's epsilon is 1.001e-5.
    std::vector<float> variance = array.values<float>();
    for (float& value : variance) value += 1e-8F;
    return Array::of(s, variance);
  }
  StoredArray view{.type = {ElementType::Kind::floating, sizeof(float)}};
  if (s.size() == 2) {  // [in, out]
    view.shape = {s[1], s[0]};
    view.strides = {1, s[1]};
  } else if (s.size() == 4) {  // [height, width, in, out]
    view.shape = {s[3], s[2], s[0], s[1]};
    view.strides = {1, s[3], s[1] * s[2] * s[3], s[2] * s[3]};
  } else {
    return array;
  }
  array = view.unpack({reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()}, name);

  if (name == "conv1.weight" && s.size() == 4 && s[2] == 3) {  // It was shown BGR.
    const auto plane = static_cast<ptrdiff_t>(s[0] * s[1] * sizeof(float));
    for (auto filter = array.bytes.begin(); filter != array.bytes.end(); filter += 3 * plane) {
      std::swap_ranges(filter, filter + plane, filter + 2 * plane);
    }
  }
  return array;
}

// ---- torchvision's names, under any prefix ----

using Tensors = std::map<std::string, ForeignNetwork::Tensor>;

Tensors renamed(NamedArrays tensors) {
  const bool tensorflow = is_tensorflow(tensors);
  const bool mlp_head = std::ranges::any_of(tensors, [](const auto& at) { return at.first.starts_with("linear1_"); });
  Tensors result;
  for (auto& [name, array] : tensors) {
    const auto ours = tensorflow ? from_tensorflow(name, mlp_head) : from_hugging_face(name).value_or(name);
    if (!ours || ours->ends_with(".num_batches_tracked")) continue;
    if (array.dtype != DType::f32) array = array.as(DType::f32);
    result[*ours] = {name, tensorflow ? to_pytorch_layout(*ours, std::move(array)) : std::move(array)};
  }
  return result;
}

// What comes before "layer1.0.", in a name that has that.
std::optional<std::string> prefix_in(const std::string& name) {
  const size_t at = ("." + name).find(".layer1.0.");
  return at == npos ? std::nullopt : std::optional(name.substr(0, at));
}

std::string choose_prefix(const Tensors& tensors, std::string_view file) {
  std::set<std::string> prefixes, trained;
  for (const auto& [name, tensor] : tensors) {
    if (const auto prefix = prefix_in(name)) prefixes.insert(*prefix);
  }
  if (prefixes.empty()) {
    const std::string example = tensors.empty() ? "no tensors" : "tensors such as " + printable(tensors.begin()->first);
    throw InputError(
        fmt::format("{} holds {}, and no ResNet or ViT under the names of torchvision, timm, transformers or "
                    "moco.tensorflow. Use one of those.",
                    file, example));
  }
  for (const std::string& prefix : prefixes) {
    const auto has = [&](const char* word) { return prefix.find(word) != npos; };
    if (std::ranges::none_of(std::array{"encoder_k", "key_encoder", "momentum", "_ema", "teacher"}, has)) {
      trained.insert(prefix);
    }
  }
  const std::set<std::string>& candidates = trained.empty() ? prefixes : trained;
  if (candidates.size() == 1) return *candidates.begin();
  throw InputError(fmt::format("{} holds several ResNets, under \"{}\" and \"{}\". Save the one to use on its own.",
                               file, printable(*candidates.begin()), printable(*candidates.rbegin())));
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

ForeignNetwork find_resnet(NamedArrays tensors, std::string_view file) {
  const bool of_transformers =
      std::ranges::any_of(tensors, [](const auto& at) { return from_hugging_face(at.first).has_value(); });
  Tensors all = renamed(std::move(tensors));
  ForeignNetwork network{.prefix = choose_prefix(all, file)};
  for (auto& [full_name, tensor] : all) {
    std::string_view name = full_name;
    if (!take(name, network.prefix)) continue;
    const std::string_view part = name.substr(0, name.find('.'));
    if (is_trunk_part(part)) {
      network.trunk.emplace(name, std::move(tensor));
    } else if (part == "fc" || part == "pred") {
      network.heads.emplace(name, std::move(tensor.array));
    } else if (network.left_out.empty() || network.left_out.back() != part) {
      network.left_out.emplace_back(part);
    }
  }
  network.settings = ModelGuess(network).settings();
  if (network.settings.at("stem") == "large") {  // As the library's own ImageNet models are shown an image.
    network.settings["resize-options"] = of_transformers ? "filter=bicubic,rounding=down" : "filter=bilinear";
  }
  return network;
}

}  // namespace tacit
