#include "weights/foreign_vit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/error.h"
#include "io/stored_array.h"
#include "io/text.h"
#include "models/vit.h"
#include "weights/chosen_network.h"
#include "weights/vit_layouts.h"

namespace tacit {
namespace {

[[noreturn]] void refuse_vit(std::string_view file, const std::string& fault) {
  throw InputError(fmt::format(
      "{} holds a transformer, but {}. Use the whole weights of a plain ViT, DeiT, DINO or DINOv2.", file, fault));
}

std::set<std::string> vit_prefixes(const NamedArrays& tensors) {
  std::set<std::string> prefixes;
  for (const auto& [name, array] : tensors) {
    if (const auto prefix = vit_prefix_in(name)) prefixes.insert(*prefix);
  }
  return prefixes;
}

// The part of a name, if it is one that the features do not pass through.
std::optional<std::string_view> part_beside_trunk(std::string_view name) {
  take(name, "embeddings.");
  const std::string_view part = name.substr(0, name.find('.'));
  const bool beside = part.starts_with("decoder") ||
                      sources::is_one_of(part, {"mask_token", "head", "heads", "classifier", "pooler", "pre_logits",
                                                "fc", "dino_head", "ibot_head", "projector", "predictor"});
  return beside ? std::optional(part) : std::nullopt;
}

void gather_vit(ForeignNetwork& network, NamedArrays tensors, std::string_view file) {
  std::set<std::string> left_out;
  std::string stranger;
  for (auto& [full_name, array] : tensors) {
    std::string_view name = full_name;
    const bool inside = take(name, network.prefix);
    const auto ours = inside ? timm_name_of(name) : std::nullopt;
    if (ours && !network.trunk.contains(*ours)) {
      network.trunk[*ours] = {full_name, in_fp32(std::move(array))};
    } else if (!inside) {  // Named by its first word that the prefix lacks.
      const size_t shared = std::ranges::mismatch(name, network.prefix).in1 - name.begin();
      left_out.emplace(name.substr(0, name.find('.', shared)));
    } else if (const auto part = part_beside_trunk(name)) {
      left_out.emplace(*part);
    } else if (const std::string_view variant = vit_variant_with(name); !variant.empty()) {
      refuse_vit(file, fmt::format("{} shows that it has {}", printable(full_name), variant));
    } else if (stranger.empty()) {
      stranger = full_name;
    }
  }
  if (!stranger.empty()) refuse_vit(file, "it also has " + printable(stranger));
  network.left_out.assign(left_out.begin(), left_out.end());
}

// Puts the tensors of a ViT, under timm's names, into our layouts, and works out the network from them.
class VitReader {
 public:
  VitReader(ForeignNetwork& network, const ModelConfig& config, std::string_view file)
      : network_(network), trunk_(network.trunk), config_(config), file_(file) {}

  void read() {
    const Shape filters = required("patch_embed.proj.weight", 4).shape;
    if (filters[0] > op::AddNorm::most_channels || filters[2] > 64) {
      refuse_shape("patch_embed.proj.weight", ", which is more than tacit takes");
    }
    vit_.patch = static_cast<int>(filters[2]);
    vit_.dim = filters[0];
    read_blocks();
    read_positions();
    take_habits();
    try {
      const std::string stated = config_.arch_options.empty() ? "" : "," + config_.arch_options;
      vit_ = Vit::named(vit_.name(), {.details = vit_.details() + stated}).value_or(vit_);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} holds a ViT that tacit cannot run: {}", file_, error.what()));
    }
    network_.settings["arch"] = vit_.name();
    network_.settings["arch-options"] = vit_.details();
  }

 private:
  [[noreturn]] void refuse_shape(const std::string& name, const std::string& more = "") const {
    const auto& [name_in_file, array] = trunk_.at(name);
    refuse_vit(file_, fmt::format("{} has the shape {}{}", printable(name_in_file), to_string(array.shape), more));
  }

  Array& required(const std::string& name, size_t rank) {
    const auto found = trunk_.find(name);
    if (found == trunk_.end()) refuse_vit(file_, fmt::format("it has no {}", name));
    Array& array = found->second.array;
    if (array.shape.size() != rank || array.count() == 0) refuse_shape(name);
    return array;
  }

  // Joins layers that are kept apart, one's outputs after another's.
  void stack(const std::string& block, std::initializer_list<const char*> layers, const char* joined) {
    for (const char* field : {"weight", "bias"}) {
      std::vector<std::string> names;
      for (const char* layer : layers) names.push_back(fmt::format("{}{}.{}", block, layer, field));
      const std::string whole_name = fmt::format("{}{}.{}", block, joined, field);
      const auto present = [&](const std::string& name) { return trunk_.contains(name); };
      if (present(whole_name) || std::ranges::none_of(names, present)) continue;
      const size_t rank = field == std::string_view("bias") ? 1 : 2;
      const Shape shape = required(names[0], rank).shape;
      for (const std::string& name : names) {
        if (required(name, rank).shape != shape) refuse_shape(name, " and not " + to_string(shape));
      }
      ForeignNetwork::Tensor& whole = trunk_[whole_name] = std::move(trunk_.extract(names[0]).mapped());
      std::vector<std::byte>& bytes = whole.array.bytes;
      bytes.reserve(bytes.size() * names.size());
      whole.array.shape[0] *= std::ssize(names);
      for (size_t i = 1; i < names.size(); ++i) {
        const Array part = std::move(trunk_.extract(names[i]).mapped().array);
        bytes.insert(bytes.end(), part.bytes.begin(), part.bytes.end());
      }
    }
  }

  void read_blocks() {
    bool biased = false;
    for (const auto& [name, tensor] : trunk_) {
      std::string_view rest = name;
      if (int block = 0; take(rest, "blocks.", block)) vit_.depth = std::max(vit_.depth, block + 1);
      if (rest.ends_with(".gamma")) vit_.layer_scale = 1e-5;
      biased |= rest.starts_with(".attn.") && rest.ends_with(".bias") && rest != ".attn.proj.bias";
    }
    for (int i = 0; i < std::min(vit_.depth, 256); ++i) {
      const std::string block = fmt::format("blocks.{}.", i);
      stack(block, {"attn.q", "attn.k", "attn.v"}, "attn.qkv");
      stack(block, {"mlp.gate", "mlp.up"}, "mlp.fc1");
      // A network that was made without these computes what one with zeros does.
      if (!biased) trunk_[block + "attn.qkv.bias"].array = Array(DType::f32, {3 * vit_.dim});
    }
    vit_.mlp_dim = required("blocks.0.mlp.fc2.weight", 2).shape[1];
    vit_.swiglu = required("blocks.0.mlp.fc1.weight", 2).shape[0] == 2 * vit_.mlp_dim;
  }

  // [1, rows, dim]
  Array& tokens(const std::string& name) {
    Array& array = required(name, 3);
    if (array.shape[0] == 1 && array.shape[2] == vit_.dim) return array;
    refuse_shape(name, fmt::format(", and the patches have {} channels", vit_.dim));
  }

  // The table's first rows are the class token's, or in timm perhaps nobody's, or the registers' too. Returns how many.
  int64_t find_grid(int64_t rows) {
    const std::array<int64_t, 3> counts{1, 0, 1 + vit_.registers};
    vit_.grid = {config_.made_for.height / vit_.patch, config_.made_for.width / vit_.patch};
    for (const int64_t others : counts) {
      if (rows > others && vit_.grid.count() == rows - others) return others;
    }
    for (const int64_t others : counts) {
      const int64_t side = rows > others ? std::llround(std::sqrt(rows - others)) : 0;
      vit_.grid = {side, side};
      if (side > 0 && vit_.grid.count() == rows - others) return others;
    }
    throw InputError(
        fmt::format("{} has {} positions, which make no square grid. Put it in a model folder whose config.json gives "
                    "the image size.",
                    file_, rows));
  }

  void read_positions() {
    tokens("cls_token");
    if (trunk_.contains("reg_token") && trunk_.at("reg_token").array.count() == 0) trunk_.erase("reg_token");
    if (trunk_.contains("reg_token")) vit_.registers = static_cast<int>(tokens("reg_token").shape[1]);
    Array& table = tokens("pos_embed");
    const int64_t others = find_grid(table.shape[1]), row_bytes = vit_.dim * int64_t{sizeof(float)};
    if (others == 0) table.bytes.insert(table.bytes.begin(), row_bytes, std::byte{0});
    if (others > 1) {  // They move into the registers.
      Array& registers = tokens("reg_token");
      std::vector<float> sums = registers.values<float>();
      const std::vector<float> positions = table.values<float>();
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += positions[vit_.dim + i];
      registers = Array::of(registers.shape, sums);
      table.bytes.erase(table.bytes.begin() + row_bytes, table.bytes.begin() + others * row_bytes);
    }
    table.shape[1] = 1 + vit_.grid.count();
    has_class_row_ = others > 0;
  }

  bool left_out(const char* part) const { return std::ranges::count(network_.left_out, part) > 0; }
  bool is_named(const char* ours, std::string_view word) const {
    return trunk_.contains(ours) && mentions(trunk_.at(ours).name_in_file, word);
  }

  // dino, dinov2, moco-v3 and timm share their names, and differ in what else they save.
  std::string library() const {
    if (is_named("cls_token", "embeddings.cls_token")) return "transformers";
    if (is_named("cls_token", "class_token")) return "torchvision";
    if (!config_.library.empty()) return config_.library;
    if (mentions(network_.prefix, "base_encoder")) return "moco-v3";
    if (vit_.layer_scale != 0 && (left_out("mask_token") || is_named("reg_token", "register_tokens"))) return "dinov2";
    if (mentions(network_.prefix, "teacher") || mentions(network_.prefix, "student")) return "dino";
    return left_out("head") || vit_.layer_scale != 0 || vit_.registers > 0 || !has_class_row_ ? "timm" : "dino";
  }

  // Heads have 64 channels, but in the largest networks, which have 16 heads.
  int usual_heads() const {
    if (network_.library == "moco-v3" && vit_.dim == 384) return 12;
    if (std::ranges::count(std::array<int64_t, 4>{1152, 1280, 1408, 1664}, vit_.dim) > 0) return 16;
    int64_t width = 64;
    while (vit_.dim % width != 0) --width;
    return static_cast<int>(vit_.dim / width);
  }

  void take_habits() {
    const std::string& name = network_.library = library();
    vit_.heads = usual_heads();
    const auto pixels = [&](int64_t patches) {
      return static_cast<int>(std::min<int64_t>(patches * vit_.patch, 4096));
    };
    SettingTexts& input =
        network_.settings = {{"image-size", to_string(ImageSize{pixels(vit_.grid.rows), pixels(vit_.grid.columns)})},
                             {"pixel-statistics", "imagenet"},
                             {"resize-options", "filter=bicubic"}};
    const bool dinov2 = name == "dinov2" || (name == "transformers" && vit_.layer_scale != 0);
    if (dinov2 && input.at("image-size") == "518x518") input["image-size"] = "224x224";  // Its authors score it so.

    if (name == "transformers" && dinov2) {
      vit_.resizing = vit_.registers > 0 ? Resizing::antialiased : Resizing::plain;
      input["resize-options"] = "filter=bicubic,rounding=down";
    } else if (name == "transformers") {
      vit_.resizing = Resizing::plain;
      vit_.epsilon = 1e-12;
      input["pixel-statistics"] = "signed";
      input["framing"] = "whole";
      input["resize-options"] = "filter=bilinear";
    } else if (name.starts_with("dino")) {
      vit_.resizing = vit_.registers > 0 ? Resizing::antialiased : Resizing::offset;
    } else if (name == "timm") {
      // Its plain ViTs are Google's. DeiT's authors save theirs under "model".
      if (vit_.layer_scale == 0 && network_.prefix != "model.") input["pixel-statistics"] = "signed";
      input["resize-options"] = vit_.grid.rows * vit_.patch > 224 ? "filter=bicubic,crop=1" : "filter=bicubic,crop=0.9";
    } else {
      input["resize-options"] = "filter=bilinear";
    }
  }

  ForeignNetwork& network_;
  std::map<std::string, ForeignNetwork::Tensor>& trunk_;
  const ModelConfig& config_;
  std::string_view file_;
  Vit vit_{};
  bool has_class_row_ = true;
};

}  // namespace

bool holds_vit(const NamedArrays& tensors) {
  const std::set<std::string> vits = vit_prefixes(tensors);
  const auto is_teacher = [](const std::string& prefix) { return mentions(prefix, "teacher"); };
  const auto is_students_filter = [](const auto& tensor) {
    return mentions(tensor.first, "student") && tensor.second.shape.size() == 4;
  };
  return !vits.empty() && !(std::ranges::all_of(vits, is_teacher) && std::ranges::any_of(tensors, is_students_filter));
}

ForeignNetwork find_vit(NamedArrays tensors, const ModelConfig& config, std::string_view file) {
  ForeignNetwork network;
  choose_network(network, {.kind = "ViT", .prefixes = vit_prefixes(tensors), .prefers_teacher = true}, tensors, file);
  gather_vit(network, std::move(tensors), file);
  VitReader(network, config, file).read();
  return network;
}

}  // namespace tacit
