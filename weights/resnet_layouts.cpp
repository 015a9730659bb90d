#include "weights/resnet_layouts.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "io/stored_array.h"

namespace tacit {
namespace {

// Layers count from 1 within a block, and 0 is its shortcut.
std::string layer_name(int stage, int block, int layer, bool norm) {
  const std::string part =
      layer == 0 ? fmt::format("downsample.{}", norm ? 1 : 0) : fmt::format("{}{}", norm ? "bn" : "conv", layer);
  return fmt::format("layer{}.{}.{}", stage + 1, block, part);
}

// ---- Hugging Face: "resnet.encoder.stages.0.layers.1.layer.2.convolution.weight" ----

std::optional<std::string> from_hugging_face(std::string_view name) {
  const size_t start = std::min(name.find("embedder.embedder."), name.find("encoder.stages."));
  if (start == name.npos) return std::nullopt;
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

// ---- nn.Sequential(*resnet.children()): "backbone.0.weight", "backbone.1.bias", "backbone.4.0.conv1.weight" ----

std::map<std::string, int> sequential_stems(const NamedArrays& tensors) {
  std::map<std::string, int> stems;
  for (const auto& [name, array] : tensors) {
    constexpr std::string_view first = "0.weight";
    if (!("." + name).ends_with(".0.weight") || array.shape.size() != 4) continue;
    const std::string prefix = name.substr(0, name.size() - first.size());
    const auto has = [&](int child, const char* rest) {
      return tensors.contains(fmt::format("{}{}.{}", prefix, child, rest));
    };
    for (int child = 4; child >= 2; --child) {
      if (has(1, "running_var") && has(child, "0.conv1.weight")) stems[prefix] = child;
    }
  }
  return stems;
}

// A child with weights among the stem's, or a fifth stage, stays in the trunk, so that it is refused by name.
std::string from_sequential(const std::string& name, const std::map<std::string, int>& stems) {
  for (size_t end = 0; end < name.size(); end = std::min(name.find('.', end), name.size()) + 1) {
    const auto stem = stems.find(name.substr(0, end));
    std::string_view rest = std::string_view(name).substr(end);
    int child = 0;
    if (stem == stems.end() || !take(rest, "", child) || !rest.starts_with('.')) continue;
    if (child < 2) return fmt::format("{}{}{}", stem->first, child == 0 ? "conv1" : "bn1", rest);
    const int stage = std::max(child - stem->second + 1, 0);
    return stage <= 4 || rest.starts_with(".0.conv1.") ? fmt::format("{}layer{}{}", stem->first, stage, rest) : name;
  }
  return name;
}

// ---- lightly's ResNet, and others that are made for CIFAR: "layer2.0.shortcut.0.weight" ----

// A WideResNet's shortcut has that name too, and no batch norm.
std::string with_downsample(std::string name, const std::string& name_in_file, const NamedArrays& tensors) {
  constexpr std::string_view shortcut = ".shortcut.";
  const size_t ours = name.rfind(shortcut), theirs = name_in_file.rfind(shortcut);
  if (ours == name.npos || !tensors.contains(name_in_file.substr(0, theirs) + ".shortcut.1.running_var")) return name;
  return name.replace(ours, shortcut.size(), ".downsample.");
}

}  // namespace

RenamedTensors as_torchvision(NamedArrays tensors) {
  const bool tensorflow = is_tensorflow(tensors);
  const bool mlp_head = std::ranges::any_of(tensors, [](const auto& at) { return at.first.starts_with("linear1_"); });
  RenamedTensors renamed{.stem_children = sequential_stems(tensors)};
  for (auto& [name, array] : tensors) {
    auto ours = tensorflow ? from_tensorflow(name, mlp_head) : from_hugging_face(name);
    renamed.of_transformers |= !tensorflow && ours;
    if (!tensorflow && !ours) ours = with_downsample(from_sequential(name, renamed.stem_children), name, tensors);
    if (!ours || ours->ends_with(".num_batches_tracked")) continue;
    Array values = in_fp32(std::move(array));
    renamed.arrays[*ours] = tensorflow ? to_pytorch_layout(*ours, std::move(values)) : std::move(values);
    renamed.names_in_file[*ours] = name;
  }
  return renamed;
}

}  // namespace tacit
