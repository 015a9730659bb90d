// Whole steps through the real back end on the doubles: streams, graphs, ranks, failures and bad input.
#include <cmath>
#include <cstdlib>
#include <latch>

#include "engine/cuda/backend.h"
#include "engine/cuda/runtime.h"
#include "engine/devices.h"
#include "engine/error.h"
#include "engine/ops.h"
#include "engine/reference/reference_backend.h"
#include "strict_machine.h"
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

using doubles::Turns;
using testing::run_ranks;
using testing::StrictMachine;
using testing::TinyDense;
using testing::TinyIdentity;
using testing::TinyMoco;
using testing::TinyPaws;
using testing::TinyResult;
using testing::TinyVit;

struct NcclTimeout : testing::ScopedVariable {
  explicit NcclTimeout(const char* seconds) : ScopedVariable("TACIT_NCCL_TIMEOUT", seconds) {}
};

// One eager step, one that captures, and two replays, which reuse both upload slots.
TinyMoco tiny_moco(DType precision) { return {.batch = 8, .side = 8, .precision = precision, .steps = 4}; }

TinyResult run_on_reference(const auto& tiny) {
  SingleProcess alone;
  return tiny.run(*make_reference_backend(alone));
}

TinyResult run_on_cuda(const auto& tiny, int ranks, bool graphs = true, Turns turns = Turns::random) {
  const NcclTimeout timeout("60");
  const StrictMachine machine({.turns = turns});
  std::vector<TinyResult> results(ranks);
  run_ranks(ranks, [&](Communicator& communicator) {
    results[communicator.ranks().rank] = tiny.run(
        *cuda::make_backend(communicator, {.graphs = graphs, .speedups = tiny.program.speedups}), &communicator);
  });
  CHECK(doubles::record().graph_launches == (graphs ? ranks * (tiny.steps - 1) : 0));
  CHECK((results.front().after == results.back().after));
  return results.front();
}

TEST_CASE("MoCo steps match the reference, however the streams take turns") {
  const int ranks = GENERATE(1, 2);
  const TinyMoco moco = tiny_moco(DType::f32);
  const TinyResult first = run_on_cuda(moco, ranks);
  CHECK(largest_difference(first, run_on_reference(moco)) < 1e-3);
  for (const bool graphs : {true, false}) {
    for (const Turns turns : {Turns::oldest_stream, Turns::newest_stream}) {
      CAPTURE(ranks, graphs, turns);
      const TinyResult again = run_on_cuda(moco, ranks, graphs, turns);
      CHECK(again.losses == first.losses);
      CHECK((again.after == first.after));
    }
  }
}

TEST_CASE("MoCo steps match the reference with a strided stem, bottlenecks, and a group that spans ranks") {
  TinyMoco moco = tiny_moco(DType::f32);
  moco.trunk = {.blocks = {1, 1, 1, 1}, .bottleneck = true, .width = 0.05};
  moco.side = 40;
  moco.moco.bn_groups = 1;
  const TinyResult expected = run_on_reference(moco);
  CHECK(largest_difference(run_on_cuda(moco, 2), expected) < 1e-3);
  moco.program.speedups = {.merged_sums = false, .paired_norms = false, .early_pooling = false, .late_buckets = false};
  CHECK(largest_difference(run_on_cuda(moco, 2), expected) < 1e-3);
}

TEST_CASE("the second stream and joint widening change no bit, however the streams take turns") {
  TinyMoco moco = tiny_moco(DType::bf16);
  moco.trunk = {.blocks = {1, 1, 1, 1}, .bottleneck = true, .width = 0.125};
  moco.steps = 2;
  const TinyResult first = run_on_cuda(moco, 1, true, Turns::oldest_stream);
  CHECK((run_on_cuda(moco, 1, true, Turns::newest_stream).after == first.after));
  moco.program.speedups = {.joint_widening = false, .second_stream = false};
  CHECK((run_on_cuda(moco, 1).after == first.after));
}

TEST_CASE("gentle MoCo steps match the reference, on one rank and two") {
  TinyMoco moco = tiny_moco(DType::f32);
  moco.moco.frozen_statistics = true;
  CHECK(largest_difference(run_on_cuda(moco, GENERATE(1, 2)), run_on_reference(moco)) < 1e-3);
}

constexpr double margin_in_16_bits = 2.5;  // A larger bias would take the digits of what it is added to.

// For runs that start clear of ReLU's kink.
void check_16_bit_run(const TinyResult& actual, const TinyResult& expected, DType precision, double fp16_bound = 0.02) {
  const double bound = precision == DType::bf16 ? 0.1 : fp16_bound;
  CHECK(actual.applied == std::vector<double>(expected.applied.size(), 1));
  CHECK_THAT(actual.losses, Catch::Matchers::Approx(expected.losses).epsilon(selftest::tolerance(precision)));
  CHECK(largest_difference(actual, expected) < bound);
  CHECK(largest_scale_error(actual, expected) < bound);
}

// With too few rows in a batch norm, rounding to 16 bits alone sends two runs apart.
TinyMoco steady_moco(DType precision) {
  return {.batch = 16, .side = 16, .precision = precision, .steps = 4, .rate = 1e-3};
}

TEST_CASE("16-bit MoCo steps follow the reference") {
  const DType precision = GENERATE(DType::bf16, DType::f16);
  TinyMoco moco = steady_moco(precision);
  moco.kink_margin = margin_in_16_bits;
  const TinyResult expected = run_on_reference(moco);
  for (const int ranks : {1, 2}) {
    CAPTURE(name_of(precision), ranks);
    const TinyResult captured = run_on_cuda(moco, ranks);
    check_16_bit_run(captured, expected, precision);
    CHECK((run_on_cuda(moco, ranks, false).after == captured.after));
  }
}

TEST_CASE("in a gentle 16-bit run the keys come from the key encoder's newest weights") {
  TinyMoco moco = steady_moco(GENERATE(DType::bf16, DType::f16));
  moco.moco.frozen_statistics = true;
  moco.rate = 0.03;
  const TinyResult expected = run_on_reference(moco), actual = run_on_cuda(moco, 1);
  const auto error_of_keys = [&](const TinyResult& result) {
    return selftest::relative_error(result.after.at("queue.keys"), expected.after.at("queue.keys"));
  };
  moco.key_momentum = 1;
  CHECK(error_of_keys(actual) < error_of_keys(run_on_reference(moco)) / 4);
}

TEST_CASE("all ranks skip the fp16 steps that overflow, and train once the scale has fallen") {
  TinyMoco moco = steady_moco(DType::f16);
  moco.loss_scale = 0x1p30;
  TinyResult skipped = run_on_cuda(moco, 2);
  CHECK(skipped.applied == std::vector<double>(moco.steps, 0));
  CHECK(skipped.after.at("loss_scale.scale").values<double>()[0] == 0x1p26);
  skipped.after["loss_scale.scale"] = skipped.before.at("loss_scale.scale");
  CHECK((skipped.after == skipped.before));

  moco.loss_scale = 0x1p20;
  moco.steps = 6;
  const TinyResult mixed = run_on_cuda(moco, 2);
  const auto overflows = static_cast<int>(std::ranges::count(mixed.applied, 0));
  CHECK((overflows > 0 && overflows < moco.steps));
  CHECK(mixed.after.at("loss_scale.scale").values<double>()[0] == std::ldexp(moco.loss_scale, -overflows));
}

TEST_CASE("SimCLR steps match the reference, under LARS and under AdamW with clipping and a teacher") {
  const int ranks = GENERATE(1, 2);
  testing::TinySimclr simclr{.batch = 8, .side = 8, .scheduled = ranks == 2, .kink_margin = 4};
  if (simclr.scheduled) {
    simclr.optimizer = {
        .kind = OptimizerOptions::Kind::adamw, .epsilon = 1e-3, .clip_norm = 0.5, .rule = decay_weights(0.3)};
    simclr.rate = 0.003;
  }
  CHECK(largest_difference(run_on_cuda(simclr, ranks), run_on_reference(simclr)) < 1e-3);
}

TEST_CASE("BYOL, MoCo v3 and DINO steps match the reference, on a ResNet and on a ViT") {
  using Method = testing::TinyMomentum::Method;
  const auto [method, vit, ranks] = GENERATE(table<Method, bool, int>({{Method::byol, false, 1},
                                                                       {Method::byol, true, 2},
                                                                       {Method::moco_v3, false, 2},
                                                                       {Method::moco_v3, true, 1},
                                                                       {Method::dino, false, 2},
                                                                       {Method::dino, true, 2}}));
  CAPTURE(method, vit, ranks);
  const testing::TinyMomentum tiny{.method = method, .vit = vit, .batch = 8, .side = 8, .kink_margin = 4};
  const TinyResult captured = run_on_cuda(tiny, ranks, true, Turns::oldest_stream);
  CHECK(largest_difference(captured, run_on_reference(tiny)) < 1e-3);
  if (ranks == 1 || method == Method::dino)
    CHECK((run_on_cuda(tiny, ranks, false, Turns::newest_stream).after == captured.after));
}

TEST_CASE("distillation steps match the reference, with stored features and with a live teacher") {
  using enum testing::TinyDistill::Targets;
  const auto [targets, ranks] =
      GENERATE(table<testing::TinyDistill::Targets, int>({{stored, 2}, {features, 1}, {patches, 1}, {patches, 2}}));
  CAPTURE(targets, ranks);
  const testing::TinyDistill distill{.targets = targets, .kink_margin = 4};
  const TinyResult captured = run_on_cuda(distill, ranks, true, Turns::oldest_stream);
  CHECK(largest_difference(captured, run_on_reference(distill)) < 1e-3);
  CHECK((run_on_cuda(distill, ranks, false, Turns::newest_stream).after == captured.after));
}

TEST_CASE("16-bit distillation steps follow the reference") {
  const DType precision = GENERATE(DType::bf16, DType::f16);
  CAPTURE(name_of(precision));
  const testing::TinyDistill distill{.targets = testing::TinyDistill::Targets::patches,
                                     .batch = 16,
                                     .precision = precision,
                                     .steps = 2,
                                     .kink_margin = margin_in_16_bits};
  check_16_bit_run(run_on_cuda(distill, 2), run_on_reference(distill), precision);
}

// Two shards of two classes. The third step is a replay.
TinyPaws tiny_paws(bool disjoint) {
  return {.prediction_head = disjoint,
          .supports = 8,
          .support_views = 1,
          .paws = {.supports = {.classes = 2, .shards = 2, .disjoint = disjoint}}};
}

TEST_CASE("PAWS steps match the reference, on one rank and two, captured and not") {
  const auto [ranks, disjoint] = GENERATE(table<int, bool>({{1, false}, {2, false}, {2, true}}));
  CAPTURE(ranks, disjoint);
  const TinyPaws paws = tiny_paws(disjoint);
  const TinyResult captured = run_on_cuda(paws, ranks, true, Turns::oldest_stream);
  CHECK(largest_difference(captured, run_on_reference(paws)) < 1e-3);
  CHECK((run_on_cuda(paws, ranks, false, Turns::newest_stream).after == captured.after));
}

TEST_CASE("SuNCEt steps with frozen statistics match the reference") {
  TinyPaws tiny = tiny_paws(false);
  tiny.suncet = {.supports = tiny.paws.supports, .frozen_statistics = true};
  CHECK(largest_difference(run_on_cuda(tiny, 2), run_on_reference(tiny)) < 1e-3);
}

TEST_CASE("16-bit PAWS steps follow the reference") {
  const DType precision = GENERATE(DType::bf16, DType::f16);
  CAPTURE(name_of(precision));
  // At its full weight, me-max all but cancels the loss, which then has no digits to compare.
  TinyPaws paws{.supports = 24, .batch = 24, .support_views = 1, .precision = precision, .steps = 2};
  paws.paws.me_max_weight = 0.25;
  paws.kink_margin = margin_in_16_bits;
  const TinyResult expected = run_on_reference(paws), captured = run_on_cuda(paws, 1);
  check_16_bit_run(captured, expected, precision);
}

TEST_CASE("identity steps with every loss match the reference, plain and sharded, captured and not") {
  const auto [ranks, sharded, sphere_net] =
      GENERATE(table<int, bool, bool>({{1, false, true}, {2, false, false}, {2, true, false}}));
  CAPTURE(ranks, sharded, sphere_net);
  TinyIdentity tiny = TinyIdentity{.view = {.batch = 6, .side = 10, .width = 7}}.with_every_loss();
  if (sphere_net) tiny = tiny.with_sphere_net();
  const TinyResult expected = run_on_reference(tiny);
  tiny.identity.sharded = sharded;
  const TinyResult captured = run_on_cuda(tiny, ranks, true, Turns::oldest_stream);
  CHECK(largest_difference(captured, expected) < 1e-3);
  if (sharded) CHECK((run_on_cuda(tiny, ranks, false, Turns::newest_stream).after == captured.after));
}

TEST_CASE("16-bit identity steps follow the reference") {
  const DType precision = GENERATE(DType::bf16, DType::f16);
  CAPTURE(name_of(precision));
  TinyIdentity tiny = TinyIdentity{.view = {.batch = 4}, .precision = precision, .rate = 1e-3}.with_sphere_net();
  tiny.identity.losses = {{IdentityLoss::arcface}, {IdentityLoss::centre}};
  tiny.identity.sharded = true;
  tiny.kink_margin = margin_in_16_bits;
  const TinyResult expected = run_on_reference(tiny), captured = run_on_cuda(tiny, 2);
  check_16_bit_run(captured, expected, precision);
}

TEST_CASE("dense steps match the reference, captured and not") {
  const int ranks = GENERATE(1, 2);
  CAPTURE(ranks);
  const TinyDense tiny = ranks == 1 ? TinyDense().with_pyramid() : TinyDense();
  const TinyResult captured = run_on_cuda(tiny, ranks, true, Turns::oldest_stream);
  CHECK(largest_difference(captured, run_on_reference(tiny)) < 1e-3);
  if (ranks == 2) CHECK((run_on_cuda(tiny, ranks, false, Turns::newest_stream).after == captured.after));
}

TEST_CASE("16-bit dense steps follow the reference") {
  const DType precision = GENERATE(DType::bf16, DType::f16);
  CAPTURE(name_of(precision));
  // One level, as each ReLU that rounding flips adds to the error, and the norm of a tiny map magnifies it.
  const TinyDense tiny{.net = {{8, 8}, 5},
                       .batch = 8,
                       .precision = precision,
                       .steps = 2,
                       .rate = 1e-3,
                       .kink_margin = margin_in_16_bits};
  const TinyResult expected = run_on_reference(tiny), captured = run_on_cuda(tiny, 1);
  check_16_bit_run(captured, expected, precision, 0.06);  // No bias can hold the ReLUs that follow an instance norm.
}

TEST_CASE("ViT steps match the reference, on one rank and two, captured and not") {
  const auto [ranks, swiglu] = GENERATE(table<int, bool>({{1, false}, {2, false}, {1, true}}));
  CAPTURE(ranks, swiglu);
  const TinyVit tiny = swiglu ? TinyVit().with_swiglu() : TinyVit();
  const TinyResult captured = run_on_cuda(tiny, ranks, true, Turns::oldest_stream);
  CHECK(largest_difference(captured, run_on_reference(tiny)) < 1e-3);
  CHECK((run_on_cuda(tiny, ranks, false, Turns::newest_stream).after == captured.after));
}

TEST_CASE("16-bit ViT steps follow the reference, with heads of 64 and with the bias in or after its product") {
  const DType precision = GENERATE(DType::bf16, DType::f16);
  CAPTURE(name_of(precision));
  TinyVit wide = TinyVit().with_wide_heads(), narrow;
  wide.precision = narrow.precision = precision;
  wide.steps = 2;
  check_16_bit_run(run_on_cuda(wide, 1), run_on_reference(wide), precision);

  const TinyResult expected = run_on_reference(narrow), joined = run_on_cuda(narrow, 2);
  check_16_bit_run(joined, expected, precision);
  narrow.program.speedups.product_biases = false;
  const TinyResult apart = run_on_cuda(narrow, 2);
  check_16_bit_run(apart, expected, precision);
  CHECK((apart.after != joined.after));
}

TEST_CASE("steps on bands match the reference, through each kind of stem") {
  TinyMoco moco = tiny_moco(DType::f32);
  TinyVit vit;
  moco.bands = vit.view.bands = GENERATE(4, 13, 16);  // Under a pack of channels, over one, and whole packs.
  moco.steps = 3;
  CHECK(largest_difference(run_on_cuda(moco, 2), run_on_reference(moco)) < 1e-3);
  CHECK(largest_difference(run_on_cuda(vit, 1), run_on_reference(vit)) < 1e-3);
  moco.trunk.small_stem = false;
  moco.side = 40;
  CHECK(largest_difference(run_on_cuda(moco, 1), run_on_reference(moco)) < 1e-3);
}

TEST_CASE("16-bit steps on 13 bands follow the reference") {
  const DType precision = GENERATE(DType::bf16, DType::f16);
  TinyMoco moco = steady_moco(precision);
  moco.kink_margin = margin_in_16_bits;
  moco.bands = 13;
  check_16_bit_run(run_on_cuda(moco, 1), run_on_reference(moco), precision);
}

TEST_CASE("an fp16 ViT step that overflows changes no weight") {
  const TinyVit tiny{.precision = DType::f16, .steps = 2, .loss_scale = 0x1p30};
  TinyResult skipped = run_on_cuda(tiny, 1);
  CHECK(skipped.applied == std::vector<double>(tiny.steps, 0));
  skipped.after["loss_scale.scale"] = skipped.before.at("loss_scale.scale");
  CHECK((skipped.after == skipped.before));
}

// total += the sum over ranks of the input. Its output is the new total.
struct RunningSum {
  static constexpr int64_t count = 100;

  RunningSum(Backend& backend, Ranks ranks) : state(backend), graph(ranks), program(graph, {trace()}, backend) {
    state.write(state.initial_values(0));
  }

  Tensor trace() {
    VariableGroup& group = state.add("sum", DType::f32);
    const Tensor total = graph.variable(group, group.declare("total", {count}));
    Tensor next = total + sum_over_ranks(graph.input(DType::f32, {count}));
    assign(total, next);
    return next;
  }

  void launch(float value) { program.launch({Array::of({count}, std::vector(count, value))}); }
  float collect() { return program.collect()[0].values<float>().back(); }
  float step(float value) {
    launch(value);
    return collect();
  }

  State state;
  Graph graph;
  Program program;
};

TEST_CASE("a replayed step is one graph launch, and allocates nothing") {
  const StrictMachine machine;
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  RunningSum sum(*backend, {});
  CHECK(sum.step(1) == 1);
  CHECK(sum.step(2) == 3);
  const doubles::Record before = doubles::record();
  sum.launch(4);
  sum.launch(8);
  CHECK(sum.state.read().at("sum.total").values<float>()[0] == 15);  // A download waits for both.
  CHECK(sum.collect() == 7);
  CHECK(sum.collect() == 15);
  const doubles::Record after = doubles::record();
  CHECK(after.graph_launches == before.graph_launches + 2);
  CHECK(after.kernel_launches == before.kernel_launches);
  CHECK(after.allocations == before.allocations);
}

TEST_CASE("feeds may be short, empty or large, and differ from run to run") {
  const StrictMachine machine({.turns = GENERATE(Turns::oldest_stream, Turns::newest_stream)});
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  constexpr int32_t row = 224 * 3, most_rows = 2 * 256 * 224;  // 77 MB
  Graph graph;
  graph.input(DType::f32, {5});
  const Tensor pixels = graph.input(DType::u8, {most_rows, row});
  Program program(graph, {gather_rows(pixels, graph.input(DType::i32, {1}))}, *backend);
  const std::array<int32_t, 4> lengths{3, most_rows, 1, 1000};
  for (size_t run = 0; run <= lengths.size(); ++run) {
    if (run < lengths.size()) {
      Array feed(DType::u8, {lengths[run], row});
      feed.bytes.back() = static_cast<std::byte>(run + 1);
      program.launch({std::span<const float>(), feed, Array::of<int32_t>({1}, {lengths[run] - 1})});
    }
    if (run > 0) CHECK(program.collect()[0].values<uint8_t>().back() == run);
  }
}

TEST_CASE("a feed in pinned memory is uploaded from where it lies, beside one that is not") {
  const StrictMachine machine(
      {.pinnable_bytes = (3 << 20) + 4096, .turns = GENERATE(Turns::oldest_stream, Turns::newest_stream)});
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  constexpr int64_t bytes = 1 << 20;
  Graph graph;
  const Tensor pixels = graph.input(DType::u8, {bytes, 1});
  Program program(graph, {gather_rows(pixels, graph.input(DType::i32, {1}))}, *backend);
  const Buffer memory = backend->allocate_feed(3 * bytes);  // No room is left to pin a copy.
  for (int32_t run = 0; run <= 4; ++run) {
    const std::span feed(reinterpret_cast<uint8_t*>(memory.get()) + run % 3 * bytes, bytes);
    feed[1000 + run] = run + 1;
    program.launch({std::span<const uint8_t>(feed), Array::of<int32_t>({1}, {1000 + run})});
    if (run > 0) CHECK(program.collect()[0].values<uint8_t>()[0] == run);
  }
}

TEST_CASE("copies to and from pinned memory are complete on return") {
  const StrictMachine machine;
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  const Buffer device = backend->allocate(1);
  const cuda::PinnedMemory host = cuda::allocate_pinned(1);
  *host = std::byte{7};
  backend->upload(device.get(), {host.get(), 1});
  *host = std::byte{0};
  backend->download({host.get(), 1}, device.get());
  CHECK(*host == std::byte{7});
}

TEST_CASE("a lone rank runs collectives through NCCL, and a run ends with none in the background") {
  const StrictMachine machine;
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  const Buffer memory = backend->allocate(256);
  const std::span<std::byte> value(memory.get(), sizeof(float));
  const Op sum = op::AllReduce{1, true, {{{memory.get(), DType::f32}}}};
  const auto executable = backend->load({{{sum, backend->lower(sum), nullptr, "sum"}}, {value}, {value}});
  for (const float fed : {1.F, 2.F, 3.F}) {
    float result = 0;
    executable->launch(std::array{std::as_bytes(std::span(&fed, 1))});
    executable->collect(std::array{std::as_writable_bytes(std::span(&result, 1))});
    CHECK(result == fed);
  }
}

template <class Error = std::runtime_error>
std::string message_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

// Two ranks take three steps together. Then rank 1 falls silent until rank 0 has done `alone`, and is gone.
std::string outlive_peer(const std::function<void(RunningSum&)>& alone, bool graphs = true) {
  std::latch together(2), done(1);
  std::string message;
  run_ranks(2, [&](Communicator& communicator) {
    const bool survivor = communicator.ranks().rank == 0;
    const std::string thrown = message_of([&] {
      const auto backend = cuda::make_backend(communicator, {.graphs = graphs});
      RunningSum sum(*backend, communicator.ranks());
      for (int step = 0; step < 3; ++step) sum.step(1);
      together.arrive_and_wait();
      if (survivor) return alone(sum);
      done.wait();
    });
    if (!survivor) return;
    message = thrown;
    done.count_down();
  });
  return message;
}

TEST_CASE("a rank whose peer has died gives up at the deadline") {
  const NcclTimeout timeout("1");
  const StrictMachine machine;
  const auto too_late = ContainsSubstring("did not answer within 1 s");
  SECTION("in a step") {
    const bool graphs = GENERATE(true, false);
    CHECK_THAT(outlive_peer([](RunningSum& sum) { sum.step(1); }, graphs), too_late);
  }
  SECTION("in a download") {
    const auto save = [](RunningSum& sum) {
      sum.launch(1);
      sum.state.read();
    };
    CHECK_THAT(outlive_peer(save), too_late);
  }
  SECTION("and never hands out what the aborted step left") {
    const auto carry_on = [](RunningSum& sum) {
      sum.launch(1);
      sum.launch(1);
      message_of([&] { sum.collect(); });
      sum.collect();
    };
    CHECK_THAT(outlive_peer(carry_on), too_late);
  }
  SECTION("in its destructors") {
    CHECK(outlive_peer([](RunningSum& sum) { sum.launch(1); }) == "nothing was thrown");
  }
}

TEST_CASE("a first collective that hangs gets a message with the remedy") {
  const NcclTimeout timeout("0.5");
  const bool shown_one = GENERATE(false, true);
  const StrictMachine machine({.links_hang = true});
  std::array<std::string, 2> messages;
  run_ranks(2, [&](Communicator& communicator) {
    const int rank = communicator.ranks().rank;
    if (shown_one) doubles::show_only(rank);
    messages.at(rank) = message_of([&] { cuda::make_backend(communicator, {}); });
  });
  for (const std::string& message : messages) {
    CHECK_THAT(message, ContainsSubstring("first collective did not end within 0.5 s") &&
                            ContainsSubstring("NCCL_P2P_DISABLE=1"));
    CHECK((message.find("--gpu-bind=none") != std::string::npos) == shown_one);
  }
}

TEST_CASE("a rank that fails with a step in flight does not wait for its peer") {
  const NcclTimeout timeout("3600");
  const StrictMachine machine;
  const auto fail = [](RunningSum& sum) {
    sum.launch(1);
    throw std::runtime_error("the disk is full");
  };
  CHECK(outlive_peer(fail) == "the disk is full");
}

TEST_CASE("a rank that fails aborts at once, and its peer hears of it from NCCL") {
  const NcclTimeout timeout("20");
  const StrictMachine machine({.peers_notice_abort = true});
  std::latch together(2);
  std::array<std::string, 2> messages;
  run_ranks(2, [&](Communicator& communicator) {
    const int rank = communicator.ranks().rank;
    messages.at(rank) = message_of([&] {
      const auto backend = cuda::make_backend(communicator, {});
      RunningSum sum(*backend, communicator.ranks());
      for (int step = 0; step < 3; ++step) sum.step(1);
      together.arrive_and_wait();
      if (rank == 1) throw std::runtime_error("the disk is full");
      sum.step(1);
    });
  });
  CHECK_THAT(messages[0], ContainsSubstring("NCCL failed") && ContainsSubstring("remote process exited"));
  CHECK(messages[1] == "the disk is full");
}

// What every rank is told on opening the back end.
std::string refusal(const doubles::Settings& settings, int ranks = 1, int index = -1) {
  const StrictMachine machine(settings);
  std::vector<std::string> messages(ranks);
  run_ranks(ranks, [&](Communicator& communicator) {
    messages[communicator.ranks().rank] =
        message_of<InputError>([&] { cuda::make_backend(communicator, {.device = index}); });
  });
  CHECK(messages.front() == messages.back());
  return messages.front();
}

TEST_CASE("a machine that cannot be used gets one message with the remedy") {
  CHECK_THAT(refusal({.driver_version = 0}), ContainsSubstring("no NVIDIA driver was found. Install driver"));
  CHECK_THAT(refusal({.driver_version = 11080}), ContainsSubstring("too old: it supports CUDA 11.8,"));
  CHECK_THAT(refusal({.gpus = 0}), ContainsSubstring("no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES"));
  CHECK_THAT(refusal({.compute_capability = 70}), ContainsSubstring("7.0, and tacit needs 7.5. Use a later GPU"));
  CHECK_THAT(refusal({.gpus = 2}, 1, 2), ContainsSubstring("no GPU 2: the last one visible is 1"));
  CHECK_THAT(refusal({.gpus = 2}, 3), ContainsSubstring("more ranks than GPUs on their machine: start one rank for"));
  CHECK_THAT(refusal({.gpus = 1}, 2), ContainsSubstring("more ranks than GPUs"));
  CHECK_THAT(refusal({}, 2, 0),
             ContainsSubstring("would share a GPU, and each needs its own. Leave out the GPU's index"));
  CHECK_THAT(refusal({.gpus = 0}, 2), ContainsSubstring("on rank 0, the NVIDIA driver shows no GPU"));
  const NcclTimeout timeout("soon");
  CHECK_THAT(refusal({}, 2), ContainsSubstring("TACIT_NCCL_TIMEOUT is 'soon'. Set it to a number"));
}

TEST_CASE("a setting that one rank's GPU refuses stops all ranks, and is told apart from having no GPU") {
  const StrictMachine machine({.compute_capability = 75});
  std::array<std::string, 2> messages;
  run_ranks(2, [&](Communicator& communicator) {
    const int rank = communicator.ranks().rank;
    messages.at(rank) = message_of<BadGpuSetting>([&] { cuda::make_backend(communicator, {.tf32 = rank == 1}); });
  });
  CHECK_THAT(messages[0], ContainsSubstring("on rank 1, --precision tf32 needs compute capability 8.0"));
  CHECK(messages[0] == messages[1]);
}

TEST_CASE("too little memory gets one message with the remedy, and leaves the back end usable") {
  const StrictMachine machine({.gpu_bytes = 600 << 20, .pinnable_bytes = 1 << 20});
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {.speedups = {.merged_sums = false}});  // It holds no memory.
  CHECK(backend->free_bytes() == 88 << 20);
  CHECK_THAT(message_of<InputError>([&] { backend->allocate(700 << 20); }),
             ContainsSubstring("has 600 MiB free, and 700 MiB more are needed. Lower --batch"));
  CHECK_THAT(message_of<InputError>([&] { backend->allocate_feed(2 << 20); }),
             ContainsSubstring("could not pin 2 MiB of host memory for copies to the GPU. Lower --batch"));
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(RunningSum(*backend, {}).step(2) == 2);
}

TEST_CASE("each rank takes its own GPU, and is warned if it is shown only that one") {
  const bool shown_one = GENERATE(false, true);
  const StrictMachine machine({.gpus = 3});
  std::array<std::string, 3> descriptions;
  std::array<float, 3> totals{};
  run_ranks(3, [&](Communicator& communicator) {
    const int rank = communicator.ranks().rank;
    if (shown_one) doubles::show_only(2 - rank);
    const auto backend = cuda::make_backend(communicator, {});
    descriptions.at(rank) = backend->description() + backend->caveat();
    totals.at(rank) = RunningSum(*backend, communicator.ranks()).step(rank + 1);
  });
  CHECK_THAT(descriptions[2], ContainsSubstring(shown_one ? "GPU 0" : "GPU 2"));
  CHECK((descriptions[0].find("use --gpus-per-node or add --gpu-bind=none") != std::string::npos) == shown_one);
  CHECK(totals == std::array<float, 3>{6, 6, 6});
}

TEST_CASE("a back end serves a thread other than the one that made it") {
  const StrictMachine machine;
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {.device = 5});
  float total = 0;
  run_ranks(1, [&](Communicator& /*unused*/) { total = RunningSum(*backend, {}).step(2); });
  CHECK(total == 2);
}

TEST_CASE("a GPU without bf16 is offered fp16") {
  const StrictMachine machine({.compute_capability = 75});
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  CHECK_FALSE(backend->supports(DType::bf16));
  CHECK(backend->best_precision() == DType::f16);
  CHECK_THROWS_WITH(cuda::make_backend(alone, {.tf32 = true}), ContainsSubstring("tf32 needs compute capability 8.0"));
}

TEST_CASE("the real module loads with NVIDIA's libraries, and opens a GPU or says why not") {
  SingleProcess alone;
  const std::string message = message_of<InputError>([&] { load_cuda_backend(alone, {}); });
  CHECK_THAT(message, ContainsSubstring("nothing was thrown") || ContainsSubstring("--device cuda: "));
}

TEST_CASE("the library leaves NCCL's variables to its host") {
  const std::array names{"NCCL_GRAPH_REGISTER", "NCCL_NVLS_ENABLE"};
  for (const char* name : names) unsetenv(name);
  SingleProcess alone;
  message_of<InputError>([&] { load_cuda_backend(alone, {}); });
  for (const char* name : names) CHECK(std::getenv(name) == nullptr);
}

}  // namespace
}  // namespace tacit
