// Whole steps of each loss: neither ranks, nor saving memory, nor loss scaling changes them.
#include <cmath>

#include "engine/cpu/cpu_backend.h"
#include "engine/ops.h"
#include "engine/reference/reference_backend.h"
#include "tests/support/catch.h"
#include "tests/support/thread_ranks.h"
#include "tests/support/tiny_dense.h"
#include "tests/support/tiny_distill.h"
#include "tests/support/tiny_identity.h"
#include "tests/support/tiny_moco.h"
#include "tests/support/tiny_momentum.h"
#include "tests/support/tiny_paws.h"
#include "tests/support/tiny_simclr.h"
#include "tests/support/tiny_vit.h"
#include "tools/selftest/selftest.h"

namespace tacit {
namespace {

using testing::TinyDense;
using testing::TinyIdentity;
using testing::TinyMoco;
using testing::TinyPaws;
using testing::TinyResult;
using testing::TinyVit;

std::vector<TinyResult> run_on_ranks(const auto& tiny, int ranks) {
  std::vector<TinyResult> results(ranks);
  testing::run_ranks(ranks, [&](Communicator& communicator) {
    results[communicator.ranks().rank] = tiny.run(*make_reference_backend(communicator), &communicator);
  });
  return results;
}

TEST_CASE("the number of ranks does not change a run") {
  // Groups within a rank, one to a rank, spanning ranks, and straddling them. 12 does not divide 40.
  const auto [groups, ranks, symmetric] = GENERATE(
      table<int, int, bool>({{4, 2, false}, {2, 2, true}, {2, 4, false}, {1, 3, false}, {3, 2, false}, {2, 3, false}}));
  CAPTURE(groups, ranks);
  TinyMoco moco{.batch = 12, .side = 8, .steps = 4};
  moco.moco.bn_groups = groups;
  moco.moco.symmetric = symmetric;
  const std::vector<TinyResult> several = run_on_ranks(moco, ranks);
  CHECK(largest_difference(several[0], run_on_ranks(moco, 1)[0]) < 1e-9);
  CHECK((several[0].after == several.back().after));
}

TEST_CASE("the number of ranks does not change a SimCLR run, whatever the optimiser") {
  testing::TinySimclr simclr{.bn_groups = GENERATE(1, 2)};
  simclr.scheduled = simclr.bn_groups == 2;
  simclr.view_count = 4 - simclr.bn_groups;
  if (simclr.scheduled) {
    simclr.optimizer = {
        .kind = OptimizerOptions::Kind::adamw, .epsilon = 1e-4, .clip_norm = 0.5, .rule = decay_all(0.1)};
  }
  const TinyResult expected = run_on_ranks(simclr, 1)[0];
  for (const TinyResult& result : run_on_ranks(simclr, GENERATE(2, 3))) {
    CHECK(testing::largest_difference(result, expected) < 1e-9);
  }
}

TEST_CASE("neither ranks nor recomputing change BYOL, MoCo v3 or DINO, on a ResNet or a ViT") {
  using enum testing::TinyMomentum::Method;
  testing::TinyMomentum tiny{.method = GENERATE(byol, moco_v3, dino), .vit = GENERATE(false, true), .side = 8};
  const int ranks = GENERATE(2, 3);
  if (ranks == 3 && !tiny.vit) tiny.bn_groups = 2;
  CAPTURE(tiny.method, tiny.vit, ranks);
  const TinyResult expected = run_on_ranks(tiny, 1)[0];
  tiny.saving = {.parts = tiny.vit ? 2 : 1, .recompute = ranks == 2};
  for (const TinyResult& result : run_on_ranks(tiny, ranks)) CHECK(largest_difference(result, expected) < 1e-9);
}

TEST_CASE("neither ranks nor recomputing change a distillation, whatever its targets") {
  using enum testing::TinyDistill::Targets;
  testing::TinyDistill distill{.targets = GENERATE(stored, features, patches), .steps = 2};
  const TinyResult expected = run_on_ranks(distill, 1)[0];
  distill.saving.recompute = true;
  for (const TinyResult& result : run_on_ranks(distill, 2)) CHECK(largest_difference(result, expected) < 1e-9);
}

TEST_CASE("the number of groups does change a run") {
  TinyMoco two{.batch = 12, .side = 8}, four = two;
  four.moco.bn_groups = 4;
  CHECK(largest_difference(run_on_ranks(two, 1)[0], run_on_ranks(four, 1)[0]) > 1e-2);
}

// Each shard has two images of each of its three classes.
TinyPaws sharded_paws(int shards, bool disjoint, int groups) {
  return {.supports = 6 * shards,
          .batch = 12,
          .paws = {.supports = {.classes = 3, .shards = shards, .disjoint = disjoint}, .bn_groups = groups}};
}

TEST_CASE("several ranks give the PAWS update of one rank with as many shards") {
  const bool disjoint = GENERATE(false, true);
  // Batch norm over all ranks, on each, and straddling them; and two shards on a rank.
  const auto [ranks, shards, groups] = GENERATE(table<int, int, int>({{2, 2, 1}, {2, 2, 2}, {2, 2, 3}, {2, 4, 1}}));
  CAPTURE(disjoint, ranks, shards, groups);
  TinyPaws paws = sharded_paws(shards, disjoint, groups);
  paws.prediction_head = groups > 1;
  const std::vector<TinyResult> several = run_on_ranks(paws, ranks);
  CHECK(largest_difference(several[0], run_on_ranks(paws, 1)[0]) < 1e-9);
  CHECK((several[0].after == several.back().after));
}

TEST_CASE("several ranks give the SuNCEt update of one") {
  TinyPaws tiny = sharded_paws(2, GENERATE(false, true), 1);
  tiny.suncet = {.supports = tiny.paws.supports, .frozen_statistics = GENERATE(false, true)};
  CHECK(largest_difference(run_on_ranks(tiny, 2)[0], run_on_ranks(tiny, 1)[0]) < 1e-9);
}

TEST_CASE("disjoint classes and batch-norm groups do change a PAWS run") {
  const TinyResult plain = run_on_ranks(sharded_paws(2, false, 1), 1)[0];
  CHECK(largest_difference(run_on_ranks(sharded_paws(2, true, 1), 1)[0], plain) > 1e-2);
  CHECK(largest_difference(run_on_ranks(sharded_paws(2, false, 2), 1)[0], plain) > 1e-2);
  CHECK_THROWS_WITH(run_on_ranks(sharded_paws(2, false, 5), 1), ContainsSubstring("--bn-groups 5 must divide"));
}

TEST_CASE("saving memory or leaving out fusion does not change a PAWS run") {
  const TinyPaws plain = sharded_paws(2, false, 2);
  TinyPaws thrifty = plain, unfused = plain;
  thrifty.saving = {.parts = 2, .recompute = true};
  unfused.program = {.fuse = false, .reuse_memory = false};
  const TinyResult expected = run_on_ranks(plain, 1)[0];
  CHECK(largest_difference(run_on_ranks(thrifty, 1)[0], expected) < 1e-9);
  CHECK(largest_difference(run_on_ranks(unfused, 1)[0], expected) < 1e-9);
}

TEST_CASE("neither ranks nor sharded classes change an identity run, or the shapes that it saves") {
  // Of 11 classes, two shards hold 8 and 3, and a third none.
  const auto [ranks, sharded, adam] =
      GENERATE(table<int, bool, bool>({{2, false, false}, {2, true, false}, {3, true, true}}));
  CAPTURE(ranks, sharded, adam);
  TinyIdentity plain = TinyIdentity{.view = {.batch = 12, .side = 6}}.with_every_loss();
  if (adam) plain.optimizer = {.kind = OptimizerOptions::Kind::adam, .epsilon = 1e-4};
  TinyIdentity spread = plain;
  spread.identity.sharded = sharded;
  const TinyResult expected = run_on_ranks(plain, 1)[0];
  const std::vector<TinyResult> several = run_on_ranks(spread, ranks);
  CHECK((several[0].before == expected.before));
  CHECK(largest_difference(several[0], expected) < 1e-9);
  CHECK_THAT(several[0].metrics.at("accuracy"), Catch::Matchers::Approx(expected.metrics.at("accuracy")));
  CHECK((several[0].after == several.back().after));
}

TEST_CASE("saving memory does not change a SphereNet's run") {
  TinyIdentity plain = TinyIdentity{.view = {.batch = 2}, .steps = 2}.with_sphere_net(), thrifty = plain;
  thrifty.saving = {.parts = 2, .recompute = true};
  CHECK(largest_difference(run_on_ranks(thrifty, 1)[0], run_on_ranks(plain, 1)[0]) < 1e-9);
}

TEST_CASE("neither ranks nor saving memory change a dense run, though the ranks see different amounts") {
  TinyDense plain = TinyDense{.steps = 2}.with_pyramid(), thrifty = plain;
  thrifty.saving = {.parts = 2, .recompute = true};
  const TinyResult expected = run_on_ranks(plain, 1)[0];
  CHECK(largest_difference(run_on_ranks(plain, 2)[0], expected) < 1e-9);
  CHECK(largest_difference(run_on_ranks(thrifty, 1)[0], expected) < 1e-9);
}

TEST_CASE("neither ranks, nor saving memory, nor fusion changes a ViT's run, or which branches it drops") {
  const TinyVit plain = GENERATE(TinyVit(), TinyVit().with_swiglu());
  const TinyResult expected = run_on_ranks(plain, 1)[0];
  const auto [ranks, parts, recompute, fuse] = GENERATE(table<int, int, bool, bool>(
      {{2, 1, false, true}, {1, 2, false, true}, {1, 1, true, true}, {2, 3, true, true}, {1, 1, false, false}}));
  CAPTURE(plain.vit.swiglu, ranks, parts, recompute, fuse);
  TinyVit other = plain;
  other.saving = {parts, recompute};
  other.program = {.fuse = fuse, .reuse_memory = fuse};
  const std::vector<TinyResult> results = run_on_ranks(other, ranks);
  CHECK(largest_difference(results[0], expected) < 1e-9);
  CHECK((results[0].after == results.back().after));
}

TEST_CASE("a ViT's steps on the CPU match the reference, and repeat exactly") {
  TinyVit tiny = GENERATE(TinyVit(), TinyVit().with_swiglu(), TinyVit().with_wide_heads());
  const TinyResult expected = run_on_ranks(tiny, 1)[0];
  SingleProcess alone;
  for (const auto& [precision, tolerance] : {std::pair(DType::f32, 1e-4), std::pair(DType::bf16, 2e-2)}) {
    CAPTURE(tiny.vit.details(), tolerance);
    tiny.precision = precision;
    const TinyResult result = tiny.run(*make_cpu_backend(alone, {.threads = 2}));
    CHECK(largest_difference(result, expected) < tolerance);
    CHECK(largest_scale_error(result, expected) < tolerance);
    CHECK((tiny.run(*make_cpu_backend(alone, {.threads = 2})).after == result.after));
  }
}

TEST_CASE("an identity step that overflows moves no centre") {
  TinyIdentity tiny = TinyIdentity{.precision = DType::f16, .steps = 1, .loss_scale = 0x1p1023}.with_every_loss();
  tiny.identity.losses[0].weight = 1e6;
  tiny.identity.sharded = true;
  for (TinyResult& result : run_on_ranks(tiny, 2)) {
    CHECK(result.applied == std::vector<double>{0});
    result.after["loss_scale.scale"] = result.before.at("loss_scale.scale");
    CHECK((result.after == result.before));
  }
}

TEST_CASE("gradients cross ranks through gathers, sums, permutations and me-max") {
  const auto gradient_on = [](int ranks) {
    std::vector<Array> gathered(ranks);
    testing::run_ranks(ranks, [&](Communicator& communicator) {
      Graph graph(communicator.ranks());
      selftest::Inputs in(graph, DType::f32);
      const Tensor x = local_rows(in.fixed({6, 4})).with_gradient(), weights = local_rows(in.fixed({6, 6}));
      const Tensor moved = permute_global_rows(x, {4, 2, 5, 0, 1, 3}) - sum_over_ranks(sum(x, 0));
      const Tensor loss = sum(tanh(matmul(moved, all_gather(x), {.b = true}) / 4) * weights) + me_max(exp(x)) / ranks;
      const auto backend = make_reference_backend(communicator);
      Program program(graph, {all_gather(graph.gradients(loss, {x})[0])}, *backend);
      gathered[communicator.ranks().rank] = program.run({in.arrays.begin(), in.arrays.end()})[0];
    });
    return gathered[0];
  };
  CHECK(selftest::relative_error(gradient_on(3), gradient_on(1)) < 1e-12);
}

TEST_CASE("loss scaling leaves the update as it is") {
  const TinyMoco plain{.batch = 8, .side = 8};
  TinyMoco scaled = plain;
  scaled.precision = DType::f16;
  auto result = run_on_ranks(scaled, 2)[0];
  CHECK(result.after.at("loss_scale.clean_steps").values<int>()[0] == 3);
  result.after["loss_scale.clean_steps"] = result.before.at("loss_scale.clean_steps");
  CHECK(largest_difference(result, run_on_ranks(plain, 1)[0]) < 1e-9);
}

TEST_CASE("a step that overflows halves the loss scale and changes nothing else") {
  // Against the first, random queue the loss is flat. Against real keys it is steep enough to overflow a double.
  TinyMoco moco{.batch = 8, .side = 8, .precision = DType::f16, .steps = 1, .loss_scale = 0x1p1023};
  moco.moco.temperature = 1e-4;
  NamedArrays expected = run_on_ranks(moco, 2)[0].after;
  expected["loss_scale.scale"] = Array::of<double>({}, {0x1p1022});
  expected["loss_scale.clean_steps"] = Array::of<double>({}, {0});
  moco.steps = 2;
  for (const TinyResult& result : run_on_ranks(moco, 2)) {
    CHECK(result.applied == std::vector<double>{1, 0});
    CHECK((result.after == expected));
  }
}

}  // namespace
}  // namespace tacit
