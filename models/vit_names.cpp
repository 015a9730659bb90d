// A Vision Transformer in words: its name, and the details of --arch-options.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "engine/layers.h"
#include "models/arch_options.h"
#include "models/vit.h"

namespace tacit {
namespace {

struct VitSize {
  std::string_view name;
  int heads, depth;  // A head has 64 channels.
};
constexpr std::array<VitSize, 5> vit_sizes{
    {{"tiny", 3, 12}, {"small", 6, 12}, {"base", 12, 12}, {"large", 16, 24}, {"giant", 24, 40}}};
constexpr std::array<std::string_view, 3> resizing_names{"offset", "plain", "antialiased"};
constexpr std::array<std::string_view, 2> mlp_names{"gelu", "swiglu"};

// SwiGLU's has as many weights as GELU's.
int64_t usual_mlp_dim(const Vit& vit) { return vit.swiglu ? round_up(vit.dim * 8 / 3, 8) : 4 * vit.dim; }

Grid grid_in(ArchOptions& options, Grid fallback) {
  const auto text = options.text("grid");
  if (!text) return fallback;
  const size_t cross = text->find('x');
  const Grid grid{number_in_name(text->substr(0, cross), 4096),
                  number_in_name(cross == std::string::npos ? *text : text->substr(cross + 1), 4096)};
  if (grid.count() == 0) ArchOptions::refuse("grid", "N or ROWSxCOLUMNS, with sides from 1 to 4096");
  return grid;
}

// Without its grid.
std::optional<Vit> plain_vit(std::string_view name, double width) {
  for (const VitSize& size : vit_sizes) {
    const std::string start = fmt::format("vit_{}_patch", size.name);
    const int patch = name.starts_with(start) ? number_in_name(name.substr(start.size()), 64) : 0;
    if (patch > 0) return Vit{patch, size.heads * scaled_channels(64, width), size.depth, size.heads};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Vit> Vit::named(std::string_view name, const TrunkOptions& options) {
  const std::optional<Vit> plain = plain_vit(name, options.width);
  if (!plain) return std::nullopt;
  Vit vit = *plain;
  ArchOptions details(options.details);
  vit.dim = details.number<int64_t>("dim", vit.dim, 1, op::AddNorm::most_channels);
  vit.depth = details.number("depth", vit.depth, 1, 256);
  vit.heads = details.number("heads", vit.heads, 1, 256);
  vit.swiglu = details.choice("mlp", false, mlp_names);
  vit.mlp_dim = details.number<int64_t>("mlp-dim", usual_mlp_dim(vit), 1, 65536);
  vit.registers = details.number("registers", 0, 0, 256);
  vit.layer_scale = details.number("layer-scale", 0., 0., 10.);
  vit.epsilon = details.number("epsilon", vit.epsilon, 1e-20, 1.);
  vit.grid =
      grid_in(details, {std::max(1, options.image_height / vit.patch), std::max(1, options.image_width / vit.patch)});
  vit.resizing = details.choice("resizing", vit.resizing, resizing_names);
  details.require_all_taken("a ViT");

  constexpr int64_t widest = op::AttentionShape::widest_head, most = op::AddNorm::most_channels;
  if (vit.dim % vit.heads != 0 || vit.dim > vit.heads * widest || vit.dim > most) {
    throw InputError(fmt::format(
        "--arch {} would have {} channels in {} heads. The heads must share at most {} evenly, with at most {} "
        "each. Change --width, or dim or heads in --arch-options.",
        name, vit.dim, vit.heads, most, widest));
  }
  return vit;
}

std::string Vit::name() const {
  const auto distance = [&](const VitSize& size) { return std::abs(dim - int64_t{64} * size.heads); };
  return fmt::format("vit_{}_patch{}", std::ranges::min(vit_sizes, {}, distance).name, patch);
}

std::string Vit::details(std::string_view as_name, double width) const {
  const Vit plain = plain_vit(as_name, width).value_or(Vit());
  std::string text;
  const auto state = [&](std::string_view key, const auto& value, bool unusual) {
    if (unusual) text += fmt::format("{}={},", key, value);
  };
  state("dim", dim, dim != plain.dim);
  state("depth", depth, depth != plain.depth);
  state("heads", heads, heads != plain.heads);
  state("mlp", mlp_names[1], swiglu);
  state("mlp-dim", mlp_dim, mlp_dim != usual_mlp_dim(*this));
  state("registers", registers, registers > 0);
  state("layer-scale", layer_scale, layer_scale != 0);
  state("epsilon", epsilon, epsilon != plain.epsilon);
  state("resizing", resizing_names[static_cast<size_t>(resizing)], resizing != plain.resizing);
  return text + fmt::format("grid={}x{}", grid.rows, grid.columns);
}

}  // namespace tacit
