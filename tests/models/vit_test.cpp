// The Vision Transformer against its definition in plain ops, and what the passes make of it.
#include "models/vit.h"

#include <cmath>
#include <numbers>

#include "engine/cpu/cpu_backend.h"
#include "engine/cpu_passes.h"
#include "engine/error.h"
#include "engine/reference/reference_backend.h"
#include "models/architecture.h"
#include "tests/support/catch.h"
#include "tests/support/nodes_named.h"
#include "tests/support/vit_trial.h"

namespace tacit {
namespace {

using testing::nodes_named;
using testing::VitTrial;

// One image's tokens are [tokens, dim]. It shares the model's variables by name, and uses none of its ops.
struct PlainVit {
  Vit vit;

  static Tensor variable(const Scope& s, const std::string& name, const Shape& shape) {
    return s.parameter(name, shape, {});
  }

  static Tensor linear(const Scope& s, const Tensor& x, int64_t outputs) {
    return matmul(x, variable(s, "weight", {outputs, x.size(1)}), {.b = true}) + variable(s, "bias", {outputs});
  }

  Tensor norm(const Scope& s, const Tensor& x) const {
    const Tensor centred = x - mean(x, 1), standard = centred / sqrt(mean(centred * centred, 1) + vit.epsilon);
    return standard * variable(s, "weight", {vit.dim}) + variable(s, "bias", {vit.dim});
  }

  // Phi(x) = 1/2 + phi(x) (x + x^3 / 3 + x^5 / (3 * 5) + ...)
  static Tensor gelu(const Tensor& x) {
    Tensor term = x, series = x;
    for (int n = 3; n < 300; n += 2) series = series + (term = term * x * x / n);
    return x * (series * exp(-0.5 * x * x) / std::sqrt(2 * std::numbers::pi) + 0.5);
  }

  Tensor mlp(const Scope& s, const Tensor& x) const {
    if (!vit.swiglu) return linear(s / "fc2", gelu(linear(s / "fc1", x, vit.mlp_dim)), vit.dim);
    const Tensor both = linear(s / "fc1", x, 2 * vit.mlp_dim), gate = slice(both, 1, 0, vit.mlp_dim);
    return linear(s / "fc2", gate / (exp(-gate) + 1) * slice(both, 1, vit.mlp_dim, vit.mlp_dim), vit.dim);
  }

  Tensor attention(const Scope& s, const Tensor& x) const {
    const Tensor qkv = linear(s / "qkv", x, 3 * vit.dim);
    const int64_t width = vit.dim / vit.heads;
    Tensor heads;
    for (int64_t first = 0; first < vit.dim; first += width) {
      const auto part = [&](int64_t which) { return slice(qkv, 1, which * vit.dim + first, width); };
      const Tensor scores = matmul(part(0), part(1), {.b = true}) / std::sqrt(static_cast<double>(width));
      const Tensor head = matmul(exp(scores - logsumexp(scores, 1)), part(2));
      heads = heads ? concat(heads, head, 1) : head;
    }
    return linear(s / "proj", heads, vit.dim);
  }

  Tensor embed(const Scope& s, const Tensor& image) const {
    const int64_t side = vit.patch, dim = vit.dim;
    const Tensor filters = variable(s / "patch_embed" / "proj", "weight", {dim, side, side, 3});
    Tensor x = variable(s, "cls_token", {1, 1, dim}).reshaped({1, dim});
    for (int64_t i = 0; i < vit.grid.count(); ++i) {
      const Tensor strip = slice(image, 1, i / vit.grid.columns * side, side);
      const Tensor patch = slice(strip, 2, i % vit.grid.columns * side, side).reshaped({1, side * side * 3});
      const Tensor token = matmul(patch, filters.reshaped({dim, patch.count()}), {.b = true});
      x = concat(x, token + variable(s / "patch_embed" / "proj", "bias", {dim}), 0);
    }
    x = x + variable(s, "pos_embed", {1, x.size(0), dim}).reshaped(x.shape());
    if (vit.registers == 0) return x;
    const Tensor registers = variable(s, "reg_token", {1, vit.registers, dim}).reshaped({vit.registers, dim});
    return concat(concat(slice(x, 0, 0, 1), registers, 0), slice(x, 0, 1, vit.grid.count()), 0);
  }

  // `draws` has one for each branch.
  Tensor operator()(const Scope& s, const Tensor& image, std::span<const double> draws, double last_rate) const {
    Tensor x = embed(s, image);
    for (int i = 0; i < vit.depth; ++i) {
      const Scope block = s / "blocks" / i;
      const double rate = last_rate * i / (vit.depth - 1);
      const auto join = [&](const char* name, int branch, const Tensor& y) {
        const Tensor scaled = vit.layer_scale == 0 ? y : y * variable(block / name, "gamma", {vit.dim});
        x = x + scaled * (draws[2 * i + branch] < rate ? 0 : 1 / (1 - rate));
      };
      join("ls1", 0, attention(block / "attn", norm(block / "norm1", x)));
      join("ls2", 1, mlp(block / "mlp", norm(block / "norm2", x)));
    }
    return norm(s / "norm", x);
  }
};

struct OnReference {
  SingleProcess alone;
  std::unique_ptr<Backend> backend = make_reference_backend(alone);
};

TEST_CASE_METHOD(OnReference, "a ViT and its gradients equal those written with plain ops") {
  const std::string details = GENERATE("", ",registers=2,layer-scale=1,epsilon=0.01", ",mlp=swiglu,layer-scale=1");
  const bool patches = GENERATE(false, true), recompute = GENERATE(false, true);
  VitTrial trial(*backend, "dim=12,heads=2,depth=3,grid=2x3" + details, {.recompute = recompute});
  const Vit& vit = trial.vit;
  const std::vector<double> draws{0.1, 0.1, 0.2, 0.9, 0.7, 0.4, 0.9, 0.9, 0.3, 0.1, 0.1, 0.5};
  const Scope scope = trial.scope({.drop_path = {0.5, trial.in.given(Array::of({2, 6}, draws), DType::f32)}});
  const Tensor images = trial.in.fixed({2, 9, 14, 3});

  const Tensor fused = patches ? vit.patches(scope, images) : vit(scope, images);
  Tensor plain;
  for (int64_t i = 0; i < 2; ++i) {
    const Tensor tokens = PlainVit{vit}(scope, slice(images, 0, i, 1), std::span(draws).subspan(6 * i), 0.5);
    const Tensor wanted = patches ? slice(tokens, 0, 1 + vit.registers, 6) : slice(tokens, 0, 0, 1);
    plain = plain ? concat(plain, wanted, 0) : wanted;
  }
  plain = plain.reshaped(fused.shape());
  const Tensor weights = trial.in.fixed(fused.shape());
  const std::vector<Tensor> outputs{fused, plain, trial.gradient(fused * weights), trial.gradient(plain * weights)};
  const std::vector<Array> out = trial.run(outputs);
  CHECK(selftest::relative_error(out[0], out[1]) < 1e-12);
  CHECK(selftest::relative_error(out[2], out[3]) < 1e-11);
}

TEST_CASE_METHOD(OnReference, "each branch of a ViT joins the stream in the next norm, whose output is not kept") {
  VitTrial trial(*backend, "dim=64,heads=1,depth=8,layer-scale=1");
  const Scope scope = trial.scope({.drop_path = {0.5, trial.in.fixed({8, 16})}});
  const Tensor features = trial.vit(scope, trial.in.fixed({8, 32, 32, 3}));
  const Trace stored = optimize(trial.graph, {trial.gradient(features)});
  CHECK(nodes_named(stored, "AddNorm") == 2 * 8 + 1);
  CHECK(nodes_named(stored, "AddNormGrad") == 2 * 8 + 1);

  Trace repeated = stored;
  renormalize(repeated);
  CHECK(nodes_named(repeated, "AddNorm") == 4 * 8 + 1);
  CHECK(nodes_named(repeated, "Gelu") == 2 * 8);
}

TEST_CASE_METHOD(OnReference, "a frozen ViT packs its weights and resizes its positions once") {
  const bool frozen = GENERATE(false, true);
  VitTrial trial(*backend, "dim=32,heads=1,depth=2,grid=5");
  const Tensor features = trial.vit(trial.scope({.training = false}), trial.in.fixed({2, 32, 32, 3}));
  if (frozen) trial.state.freeze();
  Trace trace = optimize(trial.graph, {features});
  pack_linear_layers(trace, *make_cpu_backend(alone, {}), false);
  hoist_frozen(trace);
  CHECK(nodes_named(trace, "PackedLinear") == (frozen ? 8 : 5));  // Two class tokens alone would not repay packing.
  for (const Node& node : trace.nodes) {
    const std::string_view name = name_of(node.op);
    if (name == "PackWeights" || name == "GatherRows") CHECK(node.once == frozen);
    if (name == "PackedLinear" || name == "Conv" || name == "AddNorm") CHECK_FALSE(node.once);
  }
  if (frozen) CHECK_THROWS_AS(trial.state.write({}), std::logic_error);
}

TEST_CASE_METHOD(OnReference, "ViTs have the published parameter counts, and their details make them again") {
  const auto [name, details, expected] = GENERATE(table<std::string, std::string, int64_t>(
      {{"vit_tiny_patch16", "", 5524416},
       {"vit_small_patch16", "", 21665664},
       {"vit_base_patch16", "", 85798656},
       {"vit_large_patch16", "", 303301632},
       {"vit_small_patch14", "layer-scale=1e-5,grid=37", 22056192},
       {"vit_giant_patch14", "mlp=swiglu,registers=4,layer-scale=1e-5,grid=37", 1136485376}}));
  State state(*backend);
  const Parameters parameters(state, "encoder", DType::f32);
  const auto count_after = [&](const Trunk& trunk) {
    Graph graph;
    CHECK(trunk(Scope(graph, parameters, {}), graph.input(DType::f32, {1, 33, 47, 3})).size(1) == trunk.feature_width);
    int64_t count = 0;
    for (const Variable& variable : parameters.weights->variables()) count += element_count(variable.shape);
    return count;
  };
  const Trunk trunk = trunk_named(name, {.details = details});
  CHECK(count_after(trunk) == expected);
  CHECK(count_after(trunk_named(name, {.details = trunk.details, .image_height = 64, .image_width = 96})) == expected);
}

TEST_CASE("details that make no ViT are refused by name") {
  const std::string details = GENERATE("depth", "depth=0", "depth=2.5", "dim=", "heads=5", "heads=1", "colour=red",
                                       "grid=3x", "grid=x3", "mlp=relu", "epsilon=nan", "registers=-1", ",");
  CHECK_THROWS_AS(trunk_named("vit_small_patch16", {.details = details}), InputError);
  CHECK_THROWS_WITH(trunk_named("vit_small_patch16", {.details = details}), ContainsSubstring("--arch-options"));
}

}  // namespace
}  // namespace tacit
