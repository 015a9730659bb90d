// record_steps reference|cpu VARIANT STEPS FILE [SEED]
// Writes the state before and after some steps of a method, their images and their metrics, as safetensors.
#include <fmt/core.h>

#include "engine/cpu/cpu_backend.h"
#include "engine/reference/reference_backend.h"
#include "io/safetensors.h"
#include "tests/support/tiny_dense.h"
#include "tests/support/tiny_distill.h"
#include "tests/support/tiny_identity.h"
#include "tests/support/tiny_moco.h"
#include "tests/support/tiny_momentum.h"
#include "tests/support/tiny_paws.h"
#include "tests/support/tiny_simclr.h"
#include "tests/support/tiny_vit.h"

namespace tacit {
namespace {

testing::TinyMoco moco_named(const std::string& variant) {
  testing::TinyMoco moco{.batch = 12, .side = 10};
  if (variant == "moco-bottleneck") {
    moco.trunk = {.blocks = {2, 1, 1, 1}, .bottleneck = true, .width = 0.0625};
    moco.side = 40;
    moco.rate = 0.001;
    moco.mlp_head = moco.nesterov = false;
    moco.moco.symmetric = true;
    moco.moco.bn_groups = 3;
    moco.moco.queue_size = 50;
  }
  if (variant == "moco-bands") moco.bands = 13;
  moco.moco.frozen_statistics = variant == "moco-gentle";
  return moco;
}

testing::TinyPaws paws_named(const std::string& variant, uint64_t seed) {
  testing::TinyPaws tiny{.trunk = trunk_named("wide_resnet16w2", {0.25}), .batch = 6, .seed = seed, .rate = 0.3};
  const Trunk resnet =
      Trunk::of(ResNet{.blocks = {1, 1, 1, 1}, .bottleneck = false, .width = 0.125, .small_stem = true});
  if (variant == "paws-predicted") {
    tiny.trunk = resnet;
    tiny.prediction_head = tiny.nesterov = true;
    tiny.paws = {.supports = {.classes = 2, .shards = 2, .disjoint = true}, .me_max_weight = 0.5, .bn_groups = 2};
    tiny.prior = {0.1, 0.2, 0.3, 0.4};
  } else if (variant == "paws-parity") {
    tiny.trunk = resnet;
    tiny.paws = {.supports = {.classes = 3, .shards = 2}, .parity = true};
    tiny.support_views = 1;
  } else if (variant == "paws-two-views") {
    tiny.trunk = trunk_named("wide_resnet16w2", {.width = 0.25, .parity = true});
    tiny.paws = {.supports = {.classes = 2}, .smoothing = 0, .me_max_weight = 0};
    tiny.small_views = 0;
  } else if (variant == "suncet") {
    tiny.suncet = {.supports = {.classes = 2, .shards = 2, .disjoint = true}, .smoothing = 0.1};
    tiny.supervised_weight = 0.5;
  } else if (variant == "suncet-frozen") {
    tiny.prediction_head = true;
    tiny.batch = 0;
    tiny.suncet = {.supports = {.classes = 3}, .frozen_statistics = true};
  }
  return tiny;
}

testing::TinyIdentity identity_named(const std::string& variant) {
  using enum IdentityLoss;
  testing::TinyIdentity tiny;
  if (variant == "mix") return tiny.with_every_loss();
  if (variant == "spherenet") return tiny.with_every_loss().with_sphere_net();
  if (variant == "spherenet-adam") {
    tiny.identity.losses = {{sphereface}};
    tiny.optimizer = {.kind = OptimizerOptions::Kind::adam, .epsilon = 1e-4};
    return tiny.with_sphere_net();
  }
  if (variant == "wide-margins") {
    tiny.identity.losses = {{arcface}, {sphereface}, {triplet}};
    tiny.identity.arcface_margin = 1.4;
    tiny.identity.sphereface_margin = 3;
    tiny.identity.triplet_margin = 0.125;
    tiny.identity.sharded = true;
    return tiny;
  }
  const auto loss = std::ranges::find(identity_loss_names, variant) - identity_loss_names.begin();
  tiny.identity.losses = {{static_cast<IdentityLoss>(loss)}};
  return tiny;
}

testing::TinyDense dense_named(const std::string& variant) {
  testing::TinyDense tiny;
  tiny.local = variant == "local";
  if (variant == "pyramid") return tiny.with_pyramid();
  if (variant == "adam") tiny.optimizer = {.kind = OptimizerOptions::Kind::adam, .epsilon = 1e-4};
  if (const auto* alone = std::ranges::find(dense_loss_names, variant); alone != dense_loss_names.end()) {
    tiny.dense.weights = {};
    tiny.dense.weights[alone - dense_loss_names.begin()] = 1;
  }
  return tiny;
}

testing::TinySimclr simclr_named(const std::string& variant) {
  if (variant == "sgd") return {.view_count = 4, .bn_groups = 2, .optimizer = {.rule = decay_all(1e-2)}, .rate = 0.01};
  if (variant != "adamw") return {};
  return {.optimizer = {.kind = OptimizerOptions::Kind::adamw, .clip_norm = 0.5, .rule = decay_weights(0.3)},
          .scheduled = true,
          .rate = 0.003};
}

testing::TinyMomentum momentum_named(const std::string& variant, const std::string& device) {
  using enum testing::TinyMomentum::Method;
  return {.method = variant.starts_with("byol")   ? byol
                    : variant.starts_with("dino") ? dino
                                                  : moco_v3,
          .vit = variant.ends_with("vit"),
          .kink_margin = device == "cpu" ? 4. : 0.};
}

testing::TinyVit vit_named(const std::string& variant, const std::string& device) {
  testing::TinyVit tiny;
  if (device == "reference") tiny.optimizer.epsilon = OptimizerOptions().epsilon;
  if (variant == "bands") tiny.view.bands = 13;
  if (variant == "swiglu") return tiny.with_swiglu();
  return variant == "wide-heads" ? tiny.with_wide_heads() : tiny;
}

testing::TinyDistill distill_named(const std::string& variant, const std::string& device) {
  using enum testing::TinyDistill::Targets;
  testing::TinyDistill tiny{.targets = variant == "stored" ? stored : variant == "patches" ? patches : features};
  if (device == "reference") tiny.optimizer.epsilon = OptimizerOptions().epsilon;
  if (device == "cpu") tiny.kink_margin = 4;
  return tiny;
}

void record(auto tiny, const std::string& device, int steps, const std::string& path) {
  SingleProcess alone;
  const auto backend = device == "cpu" ? make_cpu_backend(alone, {.threads = 2}) : make_reference_backend(alone);
  tiny.steps = steps;
  const testing::TinyResult result = tiny.run(*backend);

  Safetensors file{.tensors = {{"loss", Array::of({steps}, result.losses)}}};
  for (const auto& [name, values] : result.metrics) file.tensors[name] = Array::of({steps}, values);
  for (const auto& [name, array] : result.before) file.tensors["before." + name] = array;
  for (const auto& [name, array] : result.after) file.tensors["after." + name] = array;
  for (const auto& [name, array] : result.fed) file.tensors["fed." + name] = array;
  const std::vector<testing::TinyView> views = tiny.views();
  for (int step = 0; step < steps; ++step) {
    for (int view = 0; view < std::ssize(views); ++view) {
      file.tensors[fmt::format("images.{}.{}", step, view)] = views[view].images(step, view);
    }
  }
  write_safetensors(path, file);
}

}  // namespace
}  // namespace tacit

int main(int argc, char** argv) try {
  if (argc < 5) return 2;
  const std::string variant = argv[2];
  if (variant.starts_with("moco")) {
    tacit::record(tacit::moco_named(variant), argv[1], std::stoi(argv[3]), argv[4]);
  } else if (variant.starts_with("identity-")) {
    tacit::record(tacit::identity_named(variant.substr(variant.find('-') + 1)), argv[1], std::stoi(argv[3]), argv[4]);
  } else if (variant.starts_with("simclr-")) {
    tacit::testing::TinySimclr simclr = tacit::simclr_named(variant.substr(variant.find('-') + 1));
    simclr.kink_margin = std::string_view(argv[1]) == "cpu" ? 4 : 0;
    tacit::record(simclr, argv[1], std::stoi(argv[3]), argv[4]);
  } else if (variant.starts_with("momentum-")) {
    tacit::record(tacit::momentum_named(variant.substr(variant.find('-') + 1), argv[1]), argv[1], std::stoi(argv[3]),
                  argv[4]);
  } else if (variant.starts_with("vit-")) {
    tacit::record(tacit::vit_named(variant.substr(variant.find('-') + 1), argv[1]), argv[1], std::stoi(argv[3]),
                  argv[4]);
  } else if (variant.starts_with("distill-")) {
    tacit::record(tacit::distill_named(variant.substr(variant.find('-') + 1), argv[1]), argv[1], std::stoi(argv[3]),
                  argv[4]);
  } else if (variant.starts_with("dense-")) {
    tacit::record(tacit::dense_named(variant.substr(variant.find('-') + 1)), argv[1], std::stoi(argv[3]), argv[4]);
  } else {
    tacit::testing::TinyPaws paws = tacit::paws_named(variant, argc > 5 ? std::stoi(argv[5]) : 0);
    paws.kink_margin = std::string_view(argv[1]) == "cpu" ? 4 : 0;
    tacit::record(paws, argv[1], std::stoi(argv[3]), argv[4]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
