// The cpu back end against the reference, on every instruction set that this machine can run.
#include <fmt/core.h>

#include <cmath>
#include <numbers>
#include <set>
#include <thread>

#include "engine/cpu/algorithms.h"
#include "engine/layers.h"
#include "engine/reference/reference_backend.h"
#include "guarded_backend.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/threads.h"
#include "targets.h"
#include "tests/support/nodes_named.h"
#include "tests/support/tiny_moco.h"
#include "tests/support/vit_trial.h"
#include "tools/selftest/selftest.h"

namespace tacit {
namespace {

using selftest::Case;
using selftest::Inputs;
using testing::for_each_target;
using Tensors = std::vector<Tensor>;

constexpr bool mixed = true;

// A case's graph with the reference's results.
class Trial {
 public:
  Trial(const Case& op_case, DType precision) : traced_(op_case, precision), outputs_(traced_.results) {
    outputs_.insert(outputs_.end(), traced_.gradients.begin(), traced_.gradients.end());
    const auto reference = make_reference_backend(alone_);
    expected_ = Program(traced_.graph, outputs_, *reference, {.fuse = false}).run(traced_.feeds());
  }

  // Runs twice in guarded memory, and once more in an arena, where ops work in place. All three must be equal.
  double error(const BackendOptions& options) {
    testing::GuardedBackend backend(alone_, options);
    std::vector<Array> actual;
    {
      Program guarded(traced_.graph, outputs_, backend, {.reuse_memory = false});
      actual = guarded.run(traced_.feeds());
      CHECK((guarded.run(traced_.feeds()) == actual));
      CHECK((Program(traced_.graph, outputs_, backend).run(traced_.feeds()) == actual));
    }
    CHECK(backend.overruns() == 0);
    double worst = 0;
    for (size_t i = 0; i < actual.size(); ++i)
      worst = std::max(worst, selftest::relative_error(actual[i], expected_[i]));
    return worst;
  }

 private:
  SingleProcess alone_;
  selftest::TracedCase traced_;
  Tensors outputs_;
  std::vector<Array> expected_;
};

// Calls check(threads) for each instruction set and thread count.
template <class Check>
void on_every_target(const Check& check) {
  for_each_target([&] {
    for (const int threads : {1, 2, 3}) {
      INFO(threads << " threads");
      check(threads);
    }
  });
}

void check_cases(const std::vector<Case>& cases) {
  for (const Case& op_case : cases) {
    for (const DType precision : {DType::f32, DType::bf16}) {
      if (precision != DType::f32 && !op_case.mixed_precision) continue;
      INFO(op_case.name << " in " << name_of(precision));
      Trial trial(op_case, precision);
      on_every_target([&](int threads) { CHECK(trial.error({.threads = threads}) < selftest::tolerance(precision)); });
    }
  }
}

TEST_CASE("every op matches the reference", "[onednn]") { check_cases(selftest::op_cases()); }

TEST_CASE("kernels match the reference at the edges of their ranges and blocks") {
  const auto far_first_row = [](Inputs& in) -> Tensors {
    const Tensor x = concat(in.fixed({1, 1, 16}, {.mean = 300}), in.fixed({1, 20000, 16}), 1);
    const Tensor moments = in.graph.make(DType::f32, {1, 2, 16});
    in.graph.emit(op::BatchNormMoments{{1, 20001, 16}, x, moments});
    return {moments};
  };
  const auto batch_norm_of = [](const Shape& shape) {
    return [=](Inputs& in) -> Tensors {
      const Shape channels{shape.back()};
      return {batch_norm(in.activation(shape, {.mean = 1}),
                         {.gamma = in.real(channels), .beta = in.real(channels), .relu = true, .groups = 2})};
    };
  };
  const auto extremes = [](Inputs& in) -> Tensors {
    Tensors results;
    for (const double value :
         {0.0, -1.0, 1e-30, 80.0, 200.0, -200.0, double{INFINITY}, -double{INFINITY}, double{NAN}}) {
      const Tensor x = in.number(value);
      results.insert(results.end(), {tanh(x), sqrt(x), log(x)});
      if (std::abs(value) != 200) results.push_back(exp(x));  // fp32 overflows where the reference does not.
    }
    return results;
  };
  const auto info_nce_of = [](int64_t rows, int64_t width, int64_t keys, double temperature) {
    return [=](Inputs& in) -> Tensors {
      const selftest::Draw unit{.unit_rows = true};
      const Tensor q = in.real({rows, width}, unit), k = in.fixed({rows, width}, unit);
      const auto [loss, correct] = info_nce(q, k, in.fixed({keys, width}, unit, in.precision), temperature);
      return {loss};
    };
  };
  check_cases({{"moments with a far first row", far_first_row},
               {"batch norm of many narrow items", batch_norm_of({2, 71, 67, 16}), mixed},
               {"batch norm of many ragged items", batch_norm_of({2, 23, 29, 21}), mixed},
               {"elementary functions of extreme values", extremes},
               {"InfoNCE in many parts", info_nce_of(33, 32, 7001, 0.07), mixed},
               {"InfoNCE whose plain exponentials would overflow", info_nce_of(20, 6, 300, 0.005)}});
}

struct Layer {
  op::Window window;
  int64_t filters;
};

Layer layer(const Shape& x, int64_t filters, int64_t size, int64_t stride, int64_t pad) {
  const auto out = [&](int64_t in) { return (in + 2 * pad - size) / stride + 1; };
  return {{x[0], x[1], x[2], x[3], size, stride, pad, out(x[1]), out(x[2])}, filters};
}

// Checks all three passes by each algorithm that can run one of them.
void check_layer(const Layer& each, DType precision) {
  const op::Window& w = each.window;
  std::vector<cpu::ConvPass> passes;
  const auto trace = [&](Inputs& in) -> Tensors {
    const Tensor x = in.fixed({w.batch, w.height, w.width, w.channels}, {.positive = true}, precision);
    const Tensor weights = in.fixed({each.filters, w.size, w.size, w.channels}, {}, precision);
    const Tensor dy = in.fixed({w.batch, w.out_height, w.out_width, each.filters}, {}, precision);
    const Tensor y = dy.like(), dx = x.like(), dw = in.graph.make(DType::f32, weights.shape());
    passes = {op::Conv{w, each.filters, x, weights, y}, op::ConvDataGrad{w, each.filters, dy, weights, dx},
              op::ConvWeightGrad{w, each.filters, dy, x, dw}};
    for (const cpu::ConvPass& pass : passes) std::visit([&](const auto& op) { in.graph.emit(op); }, pass);
    return {y, dx, dw};
  };
  Trial trial({"", trace}, precision);
  INFO(cpu::problem_name(passes[0]));
  on_every_target([&](int threads) {
    std::set<std::string_view> algorithms;
    for (const cpu::ConvPass& pass : passes) {
      for (const std::string_view algorithm : cpu::algorithms_for(pass)) algorithms.insert(algorithm);
    }
    for (const std::string_view algorithm : algorithms) {
      INFO(algorithm);
      BackendOptions options{.threads = threads};
      for (const cpu::ConvPass& pass : passes) options.tuning[cpu::problem_name(pass)] = algorithm;
      // Tighter than the ops' tolerance, which would let a few wrong pixels through.
      CHECK(trial.error(options) < (precision == DType::f32 ? 1e-5 : 2.5e-3));
    }
  });
}

TEST_CASE("every algorithm for a convolution matches the reference") {
  const std::vector<Layer> layers{
      layer({9, 30, 33, 16}, 16, 3, 1, 1),    // Many blocks and parts, with ragged tiles.
      layer({3, 9, 6, 32}, 48, 3, 1, 1),      // Panels of two and three vectors.
      layer({2, 6, 7, 80}, 64, 3, 1, 0),      // Several panels, and no padding.
      layer({2, 3, 5, 16}, 32, 3, 1, 2),      // More padding than usual.
      layer({5, 1, 2, 16}, 16, 3, 1, 1),      // Images smaller than a tile.
      layer({5, 9, 17, 64}, 64, 3, 1, 1),     // Integers, in several blocks with an odd number of tiles.
      layer({1, 3, 2, 384}, 256, 3, 1, 1),    // Weights in slices.
      layer({258, 1, 2, 272}, 128, 3, 1, 1),  // Enough tiles for the fast product, in two blocks of channels.
      layer({7, 17, 16, 16}, 32, 3, 2, 1),    // Phases of unequal size.
      layer({1, 7, 8, 16}, 16, 5, 3, 2),      // Phases with unequal taps.
      layer({3, 7, 6, 32}, 64, 1, 2, 0),      // Phases with no tap.
      layer({11, 41, 43, 16}, 16, 1, 1, 0),   // A weight gradient in many parts.
      layer({1, 3, 3, 512}, 1024, 1, 1, 0),   // Weights in slices.
      layer({3, 21, 19, 3}, 16, 3, 1, 1),     // Stems.
      layer({2, 23, 18, 3}, 64, 7, 2, 3),    layer({1, 2, 1, 3}, 32, 7, 2, 3), layer({2, 5, 6, 40}, 16, 3, 1, 1),
      layer({2, 12, 12, 8}, 2, 1, 2, 0),  // Ragged widths, at which oneDNN 2.6 is unsafe.
      layer({2, 3, 10, 8}, 7, 1, 1, 0),
  };
  for (const Layer& each : layers) {
    for (const DType precision : {DType::f32, DType::bf16}) check_layer(each, precision);
  }
}

TEST_CASE("every algorithm takes padding at the bottom and right alone") {
  for (const int64_t channels : {3, 16}) {
    for (const DType precision : {DType::f32, DType::bf16}) {
      check_layer({{3, 14, 12, channels, 3, 2, 0, 7, 6}, 32}, precision);
    }
  }
}

TEST_CASE("a convolution takes batch norm's moments, on any threads alike, and even where the mean is large") {
  const Layer conv = GENERATE(layer({4, 25, 23, 16}, 272, 1, 1, 0), layer({2, 65, 66, 3}, 21, 3, 2, 1),
                              layer({2, 33, 32, 528}, 16, 1, 1, 0));
  const op::Window& w = conv.window;
  const int64_t filters = conv.filters;
  const op::Segments segments{2, w.batch / 2 * w.out_height * w.out_width, filters};
  for (const DType precision : {DType::f32, DType::bf16}) {
    Graph graph;
    Inputs in(graph, precision);
    const Tensor x =
        in.fixed({w.batch, w.height, w.width, w.channels}, {.mean = precision == DType::f32 ? 1000. : 10.}, precision);
    const Tensor y = graph.make(precision, {2, segments.rows, filters}),
                 moments = graph.make(DType::f32, {2, 2, filters});
    const op::Conv pass{w, filters, x, in.fixed({filters, w.size, w.size, w.channels}, {}, precision), y};
    graph.emit(pass);
    graph.emit(op::BatchNormMoments{segments, y, moments});
    std::vector<Array> on_one_thread;
    SingleProcess alone;
    on_every_target([&](int threads) {
      testing::GuardedBackend backend(
          alone, {.threads = threads, .tuning = {{cpu::problem_name(pass), std::string(cpu::packed)}}});
      Program program(graph, {y, moments}, backend, {.reuse_memory = false});
      CHECK(testing::nodes_named(program.trace(), "ConvMoments") == 1);
      const std::vector<Array> out = program.run({in.arrays.begin(), in.arrays.end()});
      if (threads == 1) on_one_thread = out;
      CHECK((out == on_one_thread));
      const std::vector<double> values = out[0].values<double>(), actual = out[1].values<double>();
      int64_t wrong = 0;
      for (int64_t line = 0; line < 2 * filters; ++line) {
        const int64_t segment = line / filters, c = line % filters, rows = segments.rows;
        double mean = 0, variance = 0;
        for (int64_t i = 0; i < rows; ++i) mean += values[(segment * rows + i) * filters + c] / rows;
        for (int64_t i = 0; i < rows; ++i)
          variance += std::pow(values[(segment * rows + i) * filters + c] - mean, 2) / rows;
        wrong +=
            std::abs(actual[2 * segment * filters + c] - mean) <= 1e-6 * (std::abs(mean) + std::sqrt(variance)) ? 0 : 1;
        wrong += std::abs(actual[(2 * segment + 1) * filters + c] - variance) <= 1e-4 * variance ? 0 : 1;
      }
      CHECK(wrong == 0);
    });
  }
}

TEST_CASE("Winograd keeps faint images precise beside strong ones, and passes on a NaN") {
  const Layer conv = layer({3, 8, 8, 64}, 64, 3, 1, 1);
  for (const double middle : {1e4, 0.0, double{NAN}}) {
    cpu::ConvPass pass;
    const auto trace = [&](Inputs& in) -> Tensors {
      const auto image = [&](double deviation) {
        return in.fixed({1, 8, 8, 64}, {.deviation = deviation}, in.precision);
      };
      const Tensor x = concat(concat(image(1e-12), image(middle), 0), image(1e9), 0), y = x.like();
      pass = op::Conv{conv.window, 64, x, in.fixed({64, 3, 3, 64}, {}, in.precision), y};
      in.graph.emit(std::get<op::Conv>(pass));
      return {slice(y, 0, 0, 1), slice(y, 0, 1, 1), slice(y, 0, 2, 1)};
    };
    Trial trial({"", trace}, DType::bf16);
    for (const std::string_view algorithm : {cpu::winograd, cpu::integer_winograd}) {
      INFO(algorithm << " with an image of " << middle);
      CHECK(trial.error({.tuning = {{cpu::problem_name(pass), std::string(algorithm)}}}) < 2.5e-3);
    }
  }
}

TEST_CASE("the rules choose Winograd only where its tiles pay") {
  const auto choice = [](const Layer& each) {
    const Operand floats{.dtype = DType::f32};
    return cpu::algorithms_for(op::Conv{each.window, each.filters, {floats}, {floats}, {floats}}).front();
  };
  const auto is_one_product = [](std::string_view name) { return name == cpu::direct || name == cpu::packed; };
  CHECK(choice(layer({128, 8, 8, 64}, 64, 3, 1, 1)) == cpu::winograd);
  CHECK(is_one_product(choice(layer({128, 2, 2, 64}, 64, 3, 1, 1))));
  CHECK(is_one_product(choice(layer({1, 8, 8, 64}, 64, 3, 1, 1))));
  CHECK(is_one_product(choice(layer({128, 8, 8, 64}, 64, 3, 2, 1))));
  CHECK(choice(layer({128, 8, 8, 24}, 24, 3, 1, 1)) == cpu::onednn);
}

TEST_CASE("whole MoCo steps match the reference and repeat exactly", "[onednn]") {
  SingleProcess alone;
  testing::TinyMoco moco;
  moco.trunk.width = 0.25;  // Wide enough for our own convolutions.
  const auto backend = make_cpu_backend(alone, {.threads = 2});
  const auto result = moco.run(*backend);
  CHECK(testing::largest_difference(result, moco.run(*make_reference_backend(alone))) < 1e-3);
  CHECK((moco.run(*backend).after == result.after));
  moco.precision = DType::bf16;
  const auto narrow = moco.run(*backend);
  CHECK(narrow.losses.front() == Approx(result.losses.front()).epsilon(0.05));
  CHECK((moco.run(*backend).after == narrow.after));
}

TEST_CASE("packed linear layers and their gradients match the reference across their blocks, on any threads alike") {
  const auto [rows, inputs, outputs] =
      GENERATE(table<int64_t, int64_t, int64_t>({{131, 16, 16}, {139, 811, 240}, {771, 48, 400}, {141, 1104, 48}}));
  const auto results = [rows = rows, inputs = inputs, outputs = outputs](Backend& backend,
                                                                         const ProgramOptions& options) {
    testing::VitTrial trial(backend, "");
    const Scope scope = trial.scope({});
    const Tensor x = trial.in.real({rows, inputs}, {.deviation = 0.5});
    const Projection first = token_linear(scope / 0, x, outputs);
    const Tensor activated = gelu(first.product, first.bias);
    const Projection second = token_linear(scope / 1, x, outputs);
    const Tensor biased = add_bias(second.product, second.bias), y = activated * biased;
    const std::vector<Tensor> wanted{activated, biased, trial.gradient(y), trial.graph.gradients(sum(y), {x})[0]};
    trial.draw_weights();
    Program program(trial.graph, wanted, backend, options);
    const auto is_packed = [](const Node& node) { return name_of(node.op) == "PackedLinear"; };
    CHECK(std::ranges::any_of(program.trace().nodes, is_packed) == options.fuse);
    return program.run(trial.feeds());
  };
  SingleProcess alone;
  const std::vector<Array> expected = results(*make_reference_backend(alone), {.fuse = false});
  std::vector<Array> on_one_thread;
  on_every_target([&](int threads) {
    testing::GuardedBackend backend(alone, {.threads = threads});
    const std::vector<Array> actual = results(backend, {.reuse_memory = false});
    CHECK(backend.overruns() == 0);
    for (size_t i = 0; i < actual.size(); ++i) CHECK(selftest::relative_error(actual[i], expected[i]) < 1e-5);
    if (threads == 1) on_one_thread = actual;
    if (actual[3].shape[1] % 16 == 0) CHECK((actual == on_one_thread));  // Otherwise oneDNN has the gradients.
  });
}

TEST_CASE("linear layers in 16 and 8 bits match the reference, on any threads alike, and only frozen ones take 8") {
  const auto [rows, inputs, outputs] =
      GENERATE(table<int64_t, int64_t, int64_t>({{1, 16, 16}, {3, 128, 48}, {139, 811, 240}, {1700, 530, 592}}));
  const bool frozen = GENERATE(false, true), takes_8_bits = frozen && inputs >= 128;
  const auto result = [rows = rows, inputs = inputs, outputs = outputs, frozen](Backend& backend, bool eight_bits) {
    State state(backend);
    Graph graph;
    Inputs in(graph, DType::bf16);
    const Scope scope(graph, Parameters(state, "layer", DType::bf16), {.training = false});
    const Projection layer = token_linear(scope, in.fixed({rows, inputs}, {.deviation = 4}, DType::bf16), outputs);
    const Tensor y = gelu(layer.product, layer.bias);
    NamedArrays weights = state.initial_values(1);
    for (auto& [name, array] : weights) array = array.as(DType::bf16).as(DType::f32);
    state.write(weights);
    if (frozen) state.freeze();
    return Program(graph, {y}, backend, {.reuse_memory = false, .eight_bits = eight_bits}).run({in.arrays[0]})[0];
  };
  SingleProcess alone;
  const Array expected = result(*make_reference_backend(alone), false);
  Array in_16_bits, in_8_bits;
  on_every_target([&](int threads) {
    testing::GuardedBackend backend(alone, {.threads = threads});
    const Array wide = result(backend, false), narrow = result(backend, true);
    CHECK(backend.overruns() == 0);
    CHECK(selftest::relative_error(wide, expected) < 5e-3);
    CHECK(selftest::relative_error(narrow, expected) < 2e-2);
    CHECK((narrow != wide) == takes_8_bits);
    if (threads == 1) in_16_bits = wide, in_8_bits = narrow;
    if (!cpu::has_bf16_products()) CHECK((wide == in_16_bits));  // Otherwise oneDNN has it.
    if (takes_8_bits) CHECK((narrow == in_8_bits));
  });
}

TEST_CASE("a frozen ViT keeps what it has worked out once, from run to run") {
  const auto features = [](Backend& backend) {
    testing::VitTrial trial(backend, "dim=32,heads=2,depth=2,grid=5,layer-scale=1,registers=1");
    const Tensor y = trial.vit(trial.scope({.training = false}), trial.in.fixed({3, 24, 17, 3}));
    trial.draw_weights();
    trial.state.freeze();
    Program program(trial.graph, {y}, backend);
    const Array blank(DType::f32, {3, 24, 17, 3});
    for (int run = 0; run < 2; ++run) program.run({blank});
    return program.run(trial.feeds())[0];
  };
  SingleProcess alone;
  const Array expected = features(*make_reference_backend(alone));
  CHECK(selftest::relative_error(features(*make_cpu_backend(alone, {.threads = 2})), expected) < 1e-5);
}

TEST_CASE("GELU and its slope are close to the true ones everywhere, and keep a NaN") {
  std::vector<double> points{-1e30, -300, 300, 1e30};
  for (int i = -800; i <= 800; ++i) points.push_back(i / 100.);
  points.push_back(NAN);
  Graph graph;
  const Tensor x = graph.constant(Array::of({1, std::ssize(points)}, points)).with_gradient(), y = gelu(x);
  const Tensor slope = graph.gradients(sum(y), {x})[0];
  SingleProcess alone;
  on_every_target([&](int threads) {
    const auto backend = make_cpu_backend(alone, {.threads = threads});
    const std::vector<Array> out = Program(graph, {y, slope}, *backend).run({});
    const std::vector<double> values = out[0].values<double>(), slopes = out[1].values<double>();
    double worst = 0;
    for (size_t i = 0; i + 1 < points.size(); ++i) {
      const double z = points[i], phi = std::erfc(-z / std::numbers::sqrt2) / 2;
      const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
      const double error = std::abs(values[i] - z * phi) / std::max(1., z) + std::abs(slopes[i] - phi - z * density);
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    CHECK(worst < 1e-6);
    CHECK(std::isnan(values.back()));
  });
}

TEST_CASE("measured choices are recorded, and followed by the next back end") {
  SingleProcess alone;
  const In floats{{.dtype = DType::f32}};
  const op::Conv conv{layer({2, 8, 8, 16}, 16, 3, 1, 1).window, 16, floats, floats, {{.dtype = DType::f32}}};
  const std::string problem = cpu::problem_name(conv);
  const auto lowered = [&](const BackendOptions& options) {
    const auto backend = make_cpu_backend(alone, options);
    const size_t scratch = backend->lower(conv).scratch_bytes;
    return std::pair(scratch, backend->tuning());
  };
  CHECK(lowered({}).second.empty());
  CHECK(lowered({.measure = true}).second.contains(problem));

  const TuningRecord record{{problem, "direct"}};
  const auto [scratch, kept] = lowered({.measure = true, .tuning = record});
  CHECK(kept == record);
  CHECK(scratch != lowered({.tuning = {{problem, "winograd"}}}).first);
}

TEST_CASE("a back end's thread count is its own") {
  SingleProcess alone;
  const int before = cpu::thread_count();
  const auto backend = make_cpu_backend(alone, {.threads = before + 1});
  CHECK(selftest::error_against_reference(selftest::op_cases().front(), *backend, DType::f32) < 1e-4);
  CHECK(cpu::thread_count() == before);

  const cpu::ThreadScope scope(before + 2);
  int elsewhere = 0;
  std::thread([&] { elsewhere = cpu::thread_count(); }).join();
  CHECK(elsewhere == before);
}

TEST_CASE("what the back end cannot do is refused by name") {
  SingleProcess alone;
  CHECK_THROWS_WITH(make_cpu_backend(alone, {.threads = 0}), ContainsSubstring("needs a thread"));
  const auto backend = make_cpu_backend(alone, {});
  CHECK_FALSE(backend->supports(DType::f16));
  CHECK_THROWS_WITH(backend->lower(op::Fill{1, 0, {{.dtype = DType::f16}}}), ContainsSubstring("not fp16"));
}

TEST_CASE("16 bits are the best precision wherever integers multiply faster than floats") {
  SingleProcess alone;
  for_each_target(
      [&] { CHECK(make_cpu_backend(alone, {})->best_precision() == (HWY_ARCH_X86 ? DType::bf16 : DType::f32)); });
}

}  // namespace
}  // namespace tacit
