// Gradients against finite differences, and the passes against the graph as it was traced.
#include <set>

#include "engine/cpu_passes.h"
#include "engine/layers.h"
#include "engine/reference/reference_backend.h"
#include "models/architecture.h"
#include "tests/support/catch.h"
#include "tests/support/nodes_named.h"
#include "tests/support/tiny_moco.h"
#include "tools/selftest/selftest.h"

namespace tacit {
namespace {

using testing::nodes_named;

struct Reference {
  SingleProcess alone;
  std::unique_ptr<Backend> backend = make_reference_backend(alone);
};

// Central differences at up to 60 evenly spread elements of each leaf.
double finite_difference_error(const selftest::Case& op_case, Backend& backend) {
  selftest::TracedCase traced(op_case, DType::f32);
  const std::vector<Array> gradients = Program(traced.graph, traced.gradients, backend).run(traced.feeds());
  Program objective(traced.graph, {traced.objective}, backend);

  double worst = 0;
  for (size_t leaf = 0; leaf < gradients.size(); ++leaf) {
    Array& input = traced.inputs.arrays[traced.inputs.leaf_indices[leaf]];
    const std::vector<double> original = input.values<double>(), gradient = gradients[leaf].values<double>();
    const auto nudged = [&](size_t i, double step) {
      std::vector<double> values = original;
      values[i] += step;
      input = Array::of(input.shape, values);
      return objective.run(traced.feeds())[0].values<double>()[0];
    };
    std::vector<double> analytic, numeric;
    for (size_t i = 0; i < original.size(); i += original.size() / 60 + 1) {
      analytic.push_back(gradient[i]);
      numeric.push_back((nudged(i, 1e-6) - nudged(i, -1e-6)) / 2e-6);
    }
    nudged(0, 0);
    const Shape shape{std::ssize(numeric)};
    worst = std::max(worst, selftest::relative_error(Array::of(shape, analytic), Array::of(shape, numeric)));
  }
  return worst;
}

TEST_CASE_METHOD(Reference, "every gradient agrees with finite differences") {
  std::set<std::string_view> checked;
  for (const selftest::Case& op_case : selftest::op_cases()) {
    const selftest::TracedCase traced(op_case, DType::bf16);
    if (op_case.large || !traced.objective) continue;
    INFO(op_case.name);
    CHECK(finite_difference_error(op_case, *backend) < 1e-6);
    for (const Node& node : traced.graph.trace().nodes) checked.insert(name_of(node.op));
  }
  for (const char* op : {"Cast",
                         "Unary",
                         "Binary",
                         "Reduce",
                         "Broadcast",
                         "Slice",
                         "Concat",
                         "ScatterAddRows",
                         "Matmul",
                         "ConvDataGrad",
                         "ConvWeightGrad",
                         "MaxPoolGrad",
                         "MeanPoolGrad",
                         "BatchNormGrad",
                         "L2NormalizeGrad",
                         "InfoNce",
                         "BiasGrad",
                         "SoftAssignGrad",
                         "SharpenGrad",
                         "CrossEntropyGrad",
                         "MeMaxGrad",
                         "PreluGrad",
                         "MarginGrad",
                         "HardestPairs",
                         "UpsampleConcatGrad",
                         "BilinearGrad",
                         "DenseGeodesicGrad"}) {
    INFO(op);
    CHECK(checked.contains(op));
  }
}

TEST_CASE_METHOD(Reference, "margins and their gradients are finite at cosines of 1 and -1") {
  const std::vector<selftest::Case> cases = selftest::op_cases();
  const auto extreme = std::ranges::find(cases, "margins at cosines of 1 and -1", &selftest::Case::name);
  REQUIRE(extreme != cases.end());
  const selftest::TracedCase traced(*extreme, DType::f32);
  std::vector<Tensor> outputs = traced.results;
  outputs.insert(outputs.end(), traced.gradients.begin(), traced.gradients.end());
  Program program(traced.graph, outputs, *backend);
  for (const Array& output : program.run(traced.feeds())) {
    CHECK(std::ranges::all_of(output.values<double>(), [](double value) { return std::abs(value) < 1e4; }));
  }
}

TEST_CASE_METHOD(Reference, "fusion and shared memory change no op's result") {
  for (const selftest::Case& op_case : selftest::op_cases()) {
    INFO(op_case.name);
    CHECK(selftest::error_against_reference(op_case, *backend, DType::bf16) == 0);
  }
}

TEST_CASE_METHOD(Reference, "fusion and shared memory change no training step") {
  testing::TinyMoco run{.batch = 8, .side = 8};
  run.moco.symmetric = GENERATE(false, true);
  const auto optimized = run.run(*backend);
  run.program = {.fuse = false, .reuse_memory = false};
  const auto plain = run.run(*backend);
  CHECK((optimized.after != optimized.before));
  CHECK((optimized.after == plain.after));
}

TEST_CASE_METHOD(Reference, "fused InfoNCE equals the loss written with plain ops") {
  Graph graph;
  selftest::Inputs in(graph, DType::f32);
  const Tensor q = in.real({6, 9}), k = in.fixed({6, 9}), queue = in.fixed({31, 9});
  const Tensor positive = sum(q * k, 1) / 0.3, negative = matmul(q, queue, {.b = true}) / 0.3;
  const Tensor plain = mean(logsumexp(concat(positive, negative, 1), 1) - positive);
  const auto [loss, correct] = info_nce(q, k, queue, 0.3);
  const Tensor fused = mean(loss), first = greater(positive, max(negative, 1)).reshaped({6});
  Program program(graph, {fused, plain, graph.gradients(fused, {q})[0], graph.gradients(plain, {q})[0], correct, first},
                  *backend);
  const std::vector<Array>& out = program.run({in.arrays.begin(), in.arrays.end()});
  for (size_t i = 0; i < out.size(); i += 2) CHECK(selftest::relative_error(out[i], out[i + 1]) < 1e-12);
}

TEST_CASE_METHOD(Reference, "the fused soft-label losses equal those written with plain ops") {
  const bool leave_out = GENERATE(false, true);
  Graph graph;
  selftest::Inputs in(graph, DType::f32);
  const Tensor supports = in.real({7, 5}), queries = leave_out ? slice(supports, 0, 2, 4) : in.real({4, 5});
  const Tensor targets = in.fixed({4, 3}, {.positive = true}), prior = in.fixed({3}, {.mean = 0.1, .positive = true});
  SoftAssignArgs args{{2, 0, 2, 1, 2, 2, 0}, 3, 0.3, 0.375};
  std::vector<double> smoothed(7 * 3, 0.125), counted(4 * 7, 1);
  for (int j = 0; j < 7; ++j) smoothed[j * 3 + args.labels[j]] += 0.625;
  for (int i = 0; leave_out && i < 4; ++i) counted[i * 7 + 2 + i] = 0;
  if (leave_out) args.first_own = 2;

  const Tensor weights = exp(matmul(l2_normalize(queries), l2_normalize(supports), {.b = true}) / 0.3) *
                         in.given(Array::of({4, 7}, counted), DType::f32);
  const Tensor p = matmul(weights / sum(weights, 1), in.given(Array::of({7, 3}, smoothed), DType::f32));
  const Tensor m = mean(p * p / sum(p * p, 1), 0);
  const Tensor plain = mean(-sum(targets * log(p), 1)) + sum(m * log(m / prior));
  const Tensor fused_p = soft_assign(queries, supports, args);
  const Tensor fused = mean(probability_cross_entropy(fused_p, targets)) + me_max(sharpen(fused_p, 0.5), prior);

  std::vector<Tensor> pairs{fused_p, p, fused, plain};
  for (const Tensor& leaf : in.leaves) {
    pairs.insert(pairs.end(), {graph.gradients(fused, {leaf})[0], graph.gradients(plain, {leaf})[0]});
  }
  Program program(graph, pairs, *backend);
  const std::vector<Array>& out = program.run({in.arrays.begin(), in.arrays.end()});
  for (size_t i = 0; i < out.size(); i += 2) CHECK(selftest::relative_error(out[i], out[i + 1]) < 1e-12);
}

// The other back ends must match the reference on this case, so it holds for them too.
TEST_CASE_METHOD(Reference, "the soft-label losses stay finite where probabilities underflow") {
  const std::vector<selftest::Case> cases = selftest::op_cases();
  const auto found = std::ranges::find(cases, "soft losses where probabilities underflow", &selftest::Case::name);
  REQUIRE(found != cases.end());
  const selftest::TracedCase traced(*found, DType::f32);
  Program program(traced.graph, {traced.results[0], traced.objective, traced.gradients[0]}, *backend);
  const std::vector<Array>& out = program.run(traced.feeds());
  CHECK(std::ranges::min(out[0].values<double>()) == 0);
  for (const Array& array : out) {
    for (const double value : array.values<double>()) CHECK(std::isfinite(value));
  }
}

struct MocoStep {
  MocoStep(State& state, const Encoder& encoder, DType precision, const MocoOptions& options)
      : query(state, "encoder", precision),
        key(query.ema(state, "key_encoder")),
        optimizer(state, query, {}, key),
        moco(state, encoder, query, key, options) {}

  // Returns the loss.
  Tensor operator()(const Tensor& images) const {
    const MocoLoss contrast = moco.loss(images, images);
    const Tensor rate = images.graph().input(DType::f32, {});
    moco.enqueue(contrast.keys, optimizer.minimize(contrast.loss, {rate, {}, rate}).applied);
    return contrast.loss;
  }

  Parameters query, key;
  Optimizer optimizer;
  Moco moco;
};

TEST_CASE_METHOD(Reference, "a traced step is pruned, fused and overlapped") {
  State state(*backend);
  const Trunk trunk = trunk_named("resnet18", {1, true});
  const Encoder encoder = [&](const Scope& s, const Tensor& x) {
    return trunk(s, standardize(x, {{0, 0, 0}, {1, 1, 1}}, s.precision()));
  };
  const MocoStep step(state, encoder, DType::bf16, {.queue_size = 64, .bn_groups = 2});
  Graph graph({.rank = 1, .count = 2});
  const Tensor images = graph.input(DType::u8, {4, 8, 8, 3});
  const Tensor loss = step(images);
  const Trace trace = optimize(graph, {loss});

  CHECK(nodes_named(trace, "ConvWeightGrad") == 20);
  CHECK(nodes_named(trace, "ConvDataGrad") == 19);  // None for the pixels.
  CHECK(nodes_named(trace, "Assign") == 0);         // Gradients are written in place.
  size_t added_on_read = 0, masks = 0, sums_before_last_gradient = 0, sums = 0;
  for (const Node& node : trace.nodes) {
    if (const auto* op = std::get_if<op::BatchNormGradSums>(&node.op)) added_on_read += op->dy2 ? 1 : 0;
    if (const auto* op = std::get_if<op::BatchNorm>(&node.op)) masks += op->mask ? 1 : 0;
    if (const auto* op = std::get_if<op::AllReduce>(&node.op)) sums += op->background ? 1 : 0;
    if (std::holds_alternative<op::ConvWeightGrad>(node.op)) sums_before_last_gradient = sums;
  }
  CHECK(added_on_read == 8);  // One for each block's input.
  CHECK(masks == 17);         // The query encoder's ReLUs alone.
  CHECK(sums == 3);
  CHECK(sums_before_last_gradient == 2);
}

TEST_CASE_METHOD(Reference, "on a GPU no gradient bucket is sent ahead of a gather that the step waits for") {
  const auto [groups, late] = GENERATE(table<int, bool>({{1, true}, {1, false}, {2, true}}));
  State state(*backend);
  const Trunk trunk = trunk_named("resnet18", {1, true});
  const Encoder encoder = [&](const Scope& s, const Tensor& x) { return trunk(s, testing::standardized(s, x)); };
  const MocoStep step(state, encoder, DType::bf16, {.queue_size = 64, .bn_groups = groups});
  Graph graph({.rank = 1, .count = 2});
  const Tensor images = graph.input(DType::u8, {4, 8, 8, 3});
  const Trace trace = optimize(graph, {step(images)}, {.speedups = {.late_buckets = late}}, true);
  bool sending = false;
  int queued = 0, overlapped = 0;
  for (const Node& node : trace.nodes) {
    if (const auto* sum = std::get_if<op::AllReduce>(&node.op)) sending = sending || sum->background;
    if (std::holds_alternative<op::AwaitCollectives>(node.op)) sending = false;
    queued += sending && std::holds_alternative<op::AllGather>(node.op) ? 1 : 0;
    overlapped += sending && std::holds_alternative<op::ConvWeightGrad>(node.op) ? 1 : 0;
  }
  CHECK((queued == 0) == late);
  if (groups == 2) CHECK(overlapped > 10);  // With no gather to hold them back, they start early.
}

TEST_CASE_METHOD(Reference, "a shortcut's batch norm is not moved past a change of its parameters") {
  State state(*backend);
  VariableGroup& group = state.add("norm", DType::f32);
  Graph graph;
  const Tensor beta = graph.variable(group, group.declare("beta", {3})), gamma = full(graph, {3}, 2);
  const Tensor x = graph.input(DType::f32, {4, 3}), shortcut = batch_norm(x, {.gamma = gamma, .beta = beta});
  const bool changed = GENERATE(false, true);
  if (changed) assign(beta, gamma);
  const Trace trace = optimize(graph, {batch_norm(x, {.gamma = gamma, .beta = gamma, .residual = shortcut})}, {}, true);
  CHECK(nodes_named(trace, "PairedBatchNorm") == (changed ? 0 : 1));
}

TEST_CASE_METHOD(Reference, "the backward pass normalises again, and keeps no output of batch norm") {
  State state(*backend);
  const Trunk trunk = trunk_named("resnet50", {0.125, true});
  const Encoder encoder = [&](const Scope& s, const Tensor& x) { return trunk(s, testing::standardized(s, x)); };
  const MocoStep step(state, encoder, DType::f32, {.queue_size = 64, .bn_groups = 2});
  Graph graph;
  const Tensor images = graph.input(DType::u8, {32, 32, 32, 3});
  const Trace stored = optimize(graph, {step(images)});
  Trace repeated = stored;
  renormalize(repeated);

  CHECK(nodes_named(repeated, "BatchNorm") - nodes_named(stored, "BatchNorm") == 53 - 1);  // The last is only pooled.
  const auto elements = [](const Trace& trace) {
    std::vector<size_t> counts(trace.values.size());
    std::ranges::transform(trace.values, counts.begin(), &Value::count);
    return static_cast<double>(plan_memory(trace, counts, std::vector<size_t>(trace.nodes.size())).bytes);
  };
  CHECK(elements(repeated) < 0.7 * elements(stored));
}

TEST_CASE_METHOD(Reference, "in bf16 the cheapest convolutions are repeated too, and no gradient changes") {
  const DType precision = GENERATE(DType::f32, DType::bf16);
  State state(*backend);
  Graph graph;
  const Parameters parameters(state, "encoder", precision);
  const Scope scope(graph, parameters, {});
  const Tensor x = graph.input(DType::f32, {4, 8, 8, 3}).with_gradient();
  const Tensor features = trunk_named("resnet50", {0.125, true})(scope, cast(x, precision));
  const std::vector<Tensor> gradient = graph.gradients(sum(features * features), {x});
  const Trace stored = optimize(graph, gradient);
  Trace repeated = stored;
  renormalize(repeated);
  CHECK((nodes_named(repeated, "Conv") > nodes_named(stored, "Conv")) == (precision == DType::bf16));

  state.write(state.initial_values(0));
  const Array images =
      initial_value({.name = "images", .shape = {4 * 8 * 8, 3}, .initializer = Initializer::normal(1)}, 0);
  const std::vector<double> fused = Program(graph, gradient, *backend).run({images})[0].values<double>();
  const std::vector<double> plain =
      Program(graph, gradient, *backend, {.fuse = false}).run({images})[0].values<double>();
  CHECK(std::ranges::count(plain, 0.) == 0);
  CHECK(fused == plain);
}

TEST_CASE_METHOD(Reference, "batch norm is not repeated with parameters that have changed") {
  State state(*backend);
  VariableGroup& group = state.add("norm", DType::f32);
  Graph graph;
  const Tensor beta = graph.variable(group, group.declare("beta", {3})), gamma = full(graph, {3}, 2);
  const Tensor x = graph.input(DType::f32, {4, 3}).with_gradient();
  const Tensor y = batch_norm(x, {.gamma = gamma, .beta = beta});
  const Tensor loss = sum(y * y);
  const bool changed = GENERATE(false, true);
  if (changed) assign(beta, gamma);
  Trace trace = optimize(graph, graph.gradients(loss, {x}));
  renormalize(trace);
  CHECK(nodes_named(trace, "BatchNorm") == (changed ? 1 : 2));
}

TEST_CASE_METHOD(Reference, "a chain of ops needs memory for two values") {
  Graph graph;
  Tensor x = graph.input(DType::f32, {1024});
  for (int i = 0; i < 20; ++i) x = tanh(x);
  CHECK(Program(graph, {x}, *backend).bytes() == sizeof(double) * 2 * 1024);
}

TEST_CASE_METHOD(Reference, "state may not change between an op and its gradient") {
  State state(*backend);
  VariableGroup& group = state.add("memory", DType::f32);
  Graph graph;
  const Tensor memory = graph.variable(group, group.declare("rows", {4, 3}));
  const Tensor x = graph.input(DType::f32, {4, 3}).with_gradient();
  const Tensor loss = sum(x * memory);
  assign(memory, stop_gradient(x));
  CHECK_THROWS_WITH(graph.gradients(loss, {x}), ContainsSubstring("Assign changes state"));
}

TEST_CASE_METHOD(Reference, "an assignment waits for the readers of the old value") {
  State state(*backend);
  VariableGroup& group = state.add("counter", DType::f32);
  Graph graph;
  const Tensor counter = graph.variable(group, group.declare("value", {}, Initializer::constant(3)));
  const Tensor next = graph.input(DType::f32, {}) + 1, old = counter * 2;
  assign(counter, next);
  state.write(state.initial_values(0));
  Program program(graph, {old, counter}, *backend);
  const std::vector<Array>& out = program.run({Array::of<float>({}, {10})});
  CHECK(out[0].values<double>()[0] == 6);
  CHECK(out[1].values<double>()[0] == 11);
}

TEST_CASE("a wrong shape is reported where it is traced, with both shapes") {
  Graph graph;
  const Tensor a = graph.input(DType::f32, {2, 3}), b = graph.input(DType::f32, {4, 5});
  CHECK_THROWS_WITH(matmul(a, b), "matmul needs equal inner sizes, and was given fp32 [2, 3], fp32 [4, 5]");
  CHECK_THROWS_WITH(a + b, ContainsSubstring("shapes that broadcast"));
  CHECK_THROWS_WITH(slice(a, 1, 2, 2), ContainsSubstring("the range [2, 4) on axis 1"));
  CHECK_THROWS_WITH(sum(a, 2), ContainsSubstring("the axis 2"));
  CHECK_THROWS_WITH(gather_rows(a, {0, 2}), ContainsSubstring("a row for every index"));
  CHECK_THROWS_WITH(info_nce(a, a.with_gradient(), a, 1), ContainsSubstring("stop_gradient"));
  CHECK_THROWS_WITH(add_bias(a, b), ContainsSubstring("an fp32 bias [C]"));
  CHECK_THROWS_WITH(soft_assign(a, a, {{0, 2}, 2, 1}), ContainsSubstring("each support's label"));
  CHECK_THROWS_WITH(soft_assign(a, a, {{0, 1}, 2, 1, 0, 1}), ContainsSubstring("each query's own support"));
  CHECK_THROWS_WITH(probability_cross_entropy(a, a.with_gradient()), ContainsSubstring("stop_gradient"));
  CHECK_THROWS_WITH(assign(a + a, a), ContainsSubstring("state or an input"));
}

TEST_CASE("16-bit floats round to nearest even") {
  for (uint32_t bits = 0; bits < 0x7c00; ++bits) {
    const auto low = static_cast<uint16_t>(bits), high = static_cast<uint16_t>(bits + 1);
    const int exponent = low >> 10, fraction = low & 1023;
    const float value =
        std::ldexp(static_cast<float>(exponent ? fraction + 1024 : fraction), std::max(exponent, 1) - 25);
    const float middle = value + std::ldexp(0.5F, std::max(exponent, 1) - 25);
    if (f16_to_float(low) != value || float_to_f16(-value) != (low | 0x8000) ||
        float_to_f16(middle) != (low % 2 ? high : low) || float_to_f16(std::nextafter(middle, 0.F)) != low ||
        float_to_f16(std::nextafter(middle, INFINITY)) != high) {
      FAIL("fp16 bits " << bits);
    }
  }
  CHECK(bf16_to_float(float_to_bf16(1 + 0x1p-8F)) == 1);
  CHECK(bf16_to_float(float_to_bf16(1 + 0x3p-8F)) == 1 + 0x1p-6F);
  CHECK(std::isnan(bf16_to_float(float_to_bf16(NAN))));
  CHECK(std::isnan(f16_to_float(float_to_f16(NAN))));
}

}  // namespace
}  // namespace tacit
