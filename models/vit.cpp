#include "models/vit.h"

#include <fmt/core.h>

#include <cmath>

#include "engine/error.h"
#include "engine/layers.h"
#include "engine/recompute.h"

namespace tacit {
namespace {

Grid grid_of(const Vit& vit, const Tensor& images) {
  const Grid grid{images.size(1) / vit.patch, images.size(2) / vit.patch};
  if (grid.count() > 0) return grid;
  throw InputError(fmt::format("--image-size {}x{} is less than this model's patches of {} pixels. Give a larger one.",
                               images.size(1), images.size(2), vit.patch));
}

// The class token's, and then the patches'. Its first use decides how it starts.
Tensor position_table(const Vit& vit, const Scope& s, Initializer start) {
  return s.parameter("pos_embed", {1, 1 + vit.grid.count(), vit.dim}, start);
}

// [N, H, W, channels] -> fp32 [N, 1 + registers + patches, dim]. Registers have no position.
Tensor embedded(const Vit& vit, const Scope& s, const Tensor& images) {
  const int64_t batch = images.size(0), dim = vit.dim;
  const Grid grid = grid_of(vit, images);
  Tensor prefix = s.parameter("cls_token", {1, 1, dim}, Initializer::normal(1e-6));
  const Tensor table = position_table(vit, s, Initializer::normal(0.02));
  prefix = prefix + slice(table, 1, 0, 1);
  if (vit.registers > 0) {
    prefix = concat(prefix, s.parameter("reg_token", {1, vit.registers, dim}, Initializer::normal(1e-6)), 1);
  }
  const Tensor stored = slice(table, 1, 1, vit.grid.count()).reshaped({vit.grid.count(), dim});
  const Tensor positions = resize_positions(stored, vit.grid, grid, vit.resizing);

  const Scope proj = s / "patch_embed" / "proj";
  const Initializer start = Initializer::uniform(1 / (vit.patch * std::sqrt(images.size(3))));
  const Tensor filters = proj.weight("weight", {dim, vit.patch, vit.patch, images.size(3)}, start);
  const Tensor offsets = positions + proj.parameter("bias", {dim}, start);
  const Tensor patches = cast(conv2d(images, filters, vit.patch, Padding::none), DType::f32);
  return concat(broadcast_to(prefix, {batch, prefix.size(1), dim}),
                patches.reshaped({batch, grid.count(), dim}) + offsets, 1);
}

// [N, tokens, dim] -> [N, queries, dim]
Projection self_attention(const Vit& vit, const Scope& s, const Tensor& x, int64_t queries) {
  const auto [qkv, bias] = token_linear(s / "qkv", x, 3 * vit.dim);
  return token_linear(s / "proj", attention(add_bias(qkv, bias), vit.heads, queries), vit.dim);
}

Projection mlp(const Vit& vit, const Scope& s, const Tensor& x) {
  const auto [hidden, bias] = token_linear(s / "fc1", x, vit.swiglu ? 2 * vit.mlp_dim : vit.mlp_dim);
  return token_linear(s / "fc2", vit.swiglu ? swiglu(hidden, bias) : gelu(hidden, bias), vit.dim);
}

// x + keep * LayerScale(branch)
Tensor with_branch(const Vit& vit, const Scope& s, const Tensor& x, const Projection& branch, const Tensor& keep) {
  const Tensor scale = vit.layer_scale == 0 ? Tensor()
                                            : s.parameter("gamma", {vit.dim}, Initializer::constant(vit.layer_scale),
                                                          Variable::Role::norm);
  return add_branch(x, branch.product, {branch.bias, scale, keep});
}

// Only the first `queries` tokens come out.
Tensor transformer_block(const Vit& vit, const Scope& s, Tensor x, int64_t queries, const std::array<Tensor, 2>& keep) {
  const auto norm = [&](const char* name) { return layer_norm(s / name, x, vit.epsilon, s.precision()); };
  const Projection gathered = self_attention(vit, s / "attn", norm("norm1"), queries);
  x = with_branch(vit, s / "ls1", slice(x, 1, 0, queries), gathered, keep[0]);
  return with_branch(vit, s / "ls2", x, mlp(vit, s / "mlp", norm("norm2")), keep[1]);
}

// Drop path's factors, [N] for each of a block's two branches, or nothing.
std::array<Tensor, 2> kept_in_block(const Vit& vit, const Mode& mode, int block, int64_t batch) {
  const auto& [last_rate, all_draws] = mode.drop_path;
  if (!mode.training || last_rate == 0 || block == 0) return {};
  const double rate = last_rate * block / (vit.depth - 1);
  const Tensor draws = slice(all_draws, 0, all_draws.graph().pass.part * batch, batch);
  const Tensor keep = drop_path(slice(draws, 1, int64_t{2} * block, 2), rate);
  return {slice(keep, 1, 0, 1), slice(keep, 1, 1, 1)};
}

// Every token after the last norm, or the class token alone, which spares most of the last block.
Tensor encoded(const Vit& vit, const Scope& s, const Tensor& images, bool class_only) {
  Tensor x = embedded(vit, s.in_stage(0), images);
  std::vector<std::array<Tensor, 2>> keep(vit.depth);  // Traced first, so that nothing parts a sum from its norm.
  for (int i = 0; i < vit.depth; ++i) keep[i] = kept_in_block(vit, s.mode(), i, x.size(0));
  for (int i = 0; i < vit.depth; ++i) {
    const Scope block = s.in_stage(i + 1) / "blocks" / i;
    const int64_t queries = class_only && i == vit.depth - 1 ? 1 : x.size(1);
    x = recomputable(
        x, [=, kept = keep[i]](const Tensor& input) { return transformer_block(vit, block, input, queries, kept); });
  }
  return layer_norm(s.in_stage(vit.depth + 1) / "norm", x, vit.epsilon, DType::f32);
}

std::optional<Trunk> vit_trunk(std::string_view name, const TrunkOptions& options) {
  const std::optional<Vit> vit = Vit::named(name, options);
  if (!vit) return std::nullopt;
  return Trunk{.feature_width = vit->dim,
               .stages = vit->depth,
               .forward = *vit,
               .patches = std::bind_front(&Vit::patches, *vit),
               .patch = vit->patch,
               .branches = 2 * vit->depth,
               .details = vit->details(name, options.width)};
}

}  // namespace

Architecture vit_architecture() {
  return {.names = "vit_tiny_patch16, or small, base, large or giant, with patches of 8, 14 or 16",
          .named = vit_trunk,
          .has_details = true};
}

void Vit::declare_sine_positions(const Scope& scope) const {
  position_table(*this, scope.in_stage(0), Initializer::sine_positions(grid.columns));
}

Tensor Vit::operator()(const Scope& scope, const Tensor& images) const {
  return encoded(*this, scope, images, true).reshaped({images.size(0), dim});
}

Tensor Vit::patches(const Scope& scope, const Tensor& images) const {
  const Grid places = grid_of(*this, images);
  return slice(encoded(*this, scope, images, false), 1, 1 + registers, places.count())
      .reshaped({images.size(0), places.rows, places.columns, dim});
}

}  // namespace tacit
