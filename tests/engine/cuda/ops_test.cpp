// Single ops through the real back end on the doubles, and the real cuDNN's plans for every trunk.
#include "engine/cuda/backend.h"
#include "engine/cuda/lone_kernels.h"
#include "engine/cuda/runtime.h"
#include "engine/parameters.h"
#include "models/architecture.h"
#include "models/geo_feature_net.h"
#include "strict_machine.h"
#include "tools/selftest/convolutions.h"
#include "tools/selftest/selftest.h"

namespace tacit {
namespace {

using selftest::Inputs;
using testing::StrictMachine;

TEST_CASE("every op matches the reference, run eagerly and as a graph") {
  const DType precision = GENERATE(DType::f32, DType::bf16, DType::f16);
  const StrictMachine machine;
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  for (const selftest::Case& op_case : selftest::op_cases()) {
    if (precision != DType::f32 && !op_case.mixed_precision) continue;
    CAPTURE(op_case.name, name_of(precision));
    const int64_t graphs = doubles::record().graph_launches;
    CHECK(selftest::error_against_reference(op_case, *backend, precision, {}, 2) < selftest::tolerance(precision));
    CHECK(doubles::record().graph_launches == graphs + 1);
  }
}

// All three passes over a window that `conv2d` never makes.
selftest::Case conv_case(const op::Window& v, int64_t filters) {
  return {"conv", [=](Inputs& in) -> std::vector<Tensor> {
            const Tensor x = in.fixed({v.batch, v.height, v.width, v.channels}, {}, in.precision);
            const Tensor w = in.fixed({filters, v.size, v.size, v.channels}, {}, in.precision);
            const Tensor dy = in.fixed({v.batch, v.out_height, v.out_width, filters}, {}, in.precision);
            return selftest::three_passes({v, filters}, x, w, dy);
          }};
}

TEST_CASE("nothing overwrites in place what a weight gradient on the second stream still reads") {
  const selftest::Case overwriting{"two weight gradients", [](Inputs& in) -> std::vector<Tensor> {
                                     const op::Window window{2, 4, 4, 8, 1, 1, 0, 4, 4};
                                     const Tensor x = in.fixed({2, 4, 4, 8});
                                     const auto weight_gradient = [&](const Tensor& dy) {
                                       Tensor dw = x.graph().make(DType::f32, {8, 1, 1, 8});
                                       x.graph().emit(op::ConvWeightGrad{window, 8, dy, x, dw});
                                       return dw;
                                     };
                                     const Tensor dy = in.fixed({2, 4, 4, 8}) + x, first = weight_gradient(dy);
                                     return {first, weight_gradient(dy + x)};
                                   }};
  const StrictMachine machine({.turns = doubles::Turns::oldest_stream});
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  CHECK(selftest::error_against_reference(overwriting, *backend, DType::f32) < 1e-6);
}

TEST_CASE("convolutions take any padding and any number of channels") {
  const auto [window, filters] = GENERATE(table<op::Window, int64_t>({
      {{2, 8, 8, 8, 3, 2, 0, 4, 4}, 8},      // Padded at the bottom and right alone.
      {{2, 9, 7, 16, 3, 1, 1, 6, 5}, 8},     // The last rows and columns are never read.
      {{1, 13, 11, 3, 5, 3, 2, 5, 4}, 12},   // Folded in threes.
      {{2, 12, 12, 2, 4, 2, 1, 6, 6}, 8},    // Folded to exactly one pack.
      {{2, 6, 6, 1, 1, 2, 0, 3, 3}, 1},      // Too small a window to fold.
      {{2, 11, 14, 3, 4, 4, 0, 2, 3}, 8},    // Patches, with pixels left over.
      {{1, 3, 300, 9, 3, 1, 1, 3, 300}, 9},  // More in a row than a block has threads.
  }));
  const DType precision = GENERATE(DType::f32, DType::bf16);
  CAPTURE(window.height, window.channels, name_of(precision));
  const StrictMachine machine;
  SingleProcess alone;
  // An allocation for each value puts an unmapped page behind it.
  CHECK(selftest::error_against_reference(conv_case(window, filters), *cuda::make_backend(alone, {}), precision,
                                          {.reuse_memory = false}) < selftest::tolerance(precision));
}

TEST_CASE("measuring picks the fastest engine, and a later run follows the record") {
  const auto run = [](const BackendOptions& options, int compute_capability = 90) {
    const StrictMachine machine({.compute_capability = compute_capability});
    SingleProcess alone;
    const auto backend = cuda::make_backend(alone, options);
    CHECK(selftest::error_against_reference(conv_case({2, 8, 8, 16, 3, 1, 1, 8, 8}, 16), *backend, DType::bf16) < 2e-2);
    return std::pair(doubles::record(), backend->tuning());
  };
  const auto [fixed, no_tuning] = run({});
  CHECK(no_tuning.empty());
  CHECK(fixed.timings == 0);

  const auto [measured, tuning] = run({.measure = true});
  CHECK(tuning.size() == 3);
  CHECK(measured.timings == 3 * 8);
  CHECK(measured.last_engine_run >= fixed.last_engine_run + 7);

  const auto [followed, same_tuning] = run({.measure = GENERATE(false, true), .tuning = tuning});
  CHECK(same_tuning == tuning);
  CHECK(followed.timings == 0);
  CHECK(followed.last_engine_run == measured.last_engine_run);

  SECTION("but not on another kind of GPU") {
    CHECK(run({.measure = true, .tuning = tuning}, 80).first.timings == 3 * 8);
  }
  SECTION("nor where it names no engine") {
    TuningRecord damaged = tuning;
    for (auto& [problem, engine] : damaged) engine = "engine 9999";
    CHECK(run({.tuning = damaged}).first.last_engine_run == fixed.last_engine_run);
  }
}

constexpr selftest::ConvLayer small_layer{{6, 8, 8, 16, 3, 1, 1, 8, 8}, 16};

std::vector<selftest::ConvCheck::Outcome> check_small_layer(const doubles::Settings& settings, bool measure = false) {
  const StrictMachine machine(settings);
  SingleProcess alone;
  return selftest::ConvCheck(small_layer, DType::bf16).run(*cuda::make_backend(alone, {.measure = measure}), {}, true);
}

// "engine 22 2=3" gives "22".
std::string number_of(const std::string& engine) { return std::to_string(std::stoi(engine.substr(engine.find(' ')))); }

TEST_CASE("an engine that fails its trial run gives way to the next, and is named") {
  const auto usual = check_small_layer({});
  const int place = doubles::record().last_engine_run;  // The data gradient's.
  const auto outcomes = check_small_layer({.failing_engine = place}, GENERATE(false, true));
  for (const auto& outcome : outcomes) CHECK(outcome.error < selftest::tolerance(DType::bf16));
  CHECK_THAT(outcomes[1].algorithm, ContainsSubstring("(the trial run failed for " + usual[1].algorithm + ")"));
  CHECK_FALSE(outcomes[1].algorithm.starts_with(usual[1].algorithm + " ("));
}

TEST_CASE("an engine that faults is named, and so is the variable that skips it") {
  const auto usual = check_small_layer({});
  const doubles::Settings faulty{.faulting_engine = 0};
  const std::string first = number_of(usual[0].algorithm);
  CHECK_THROWS_WITH(check_small_layer(faulty),
                    ContainsSubstring(usual[0].algorithm + " failed on the bf16 forward convolution of 6x8x8x16") &&
                        ContainsSubstring("Add forward:" + first + " to TACIT_SKIP_ENGINES"));

  const testing::ScopedVariable skip("TACIT_SKIP_ENGINES",
                                     "9999, forward:" + first + "," + number_of(usual[2].algorithm));
  const auto others = check_small_layer({});
  CHECK(number_of(others[0].algorithm) != first);
  CHECK(number_of(others[2].algorithm) != number_of(usual[2].algorithm));
  for (const auto& outcome : others) CHECK(outcome.error < selftest::tolerance(DType::bf16));
}

TEST_CASE("a list of engines to skip must be one, and must leave an engine") {
  {
    const testing::ScopedVariable skip("TACIT_SKIP_ENGINES", GENERATE("five", "backward:5", "forward:", "-1", "5x"));
    CHECK_THROWS_WITH(check_small_layer({}), ContainsSubstring("TACIT_SKIP_ENGINES holds '"));
  }
  std::string all;
  for (int engine = 0; engine < 200; ++engine) all += std::to_string(engine) + ",";
  const testing::ScopedVariable skip("TACIT_SKIP_ENGINES", all);
  CHECK_THROWS_WITH(check_small_layer({}), ContainsSubstring("Try fewer in TACIT_SKIP_ENGINES"));
}

TEST_CASE("TF32 rounds convolutions and products, but no search, and nothing unless it is asked for") {
  const selftest::Case product{"product", [](Inputs& in) -> std::vector<Tensor> {
                                 return {matmul(in.real({8, 16}), in.real({16, 8}))};
                               }};
  const selftest::Case search{"search", [](Inputs& in) -> std::vector<Tensor> {
                                return {dot_products(in.fixed({8, 16}), in.fixed({8, 16}))};
                              }};
  const bool tf32 = GENERATE(false, true);
  const StrictMachine machine;
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {.tf32 = tf32});
  for (const selftest::Case& rounded : {product, conv_case({2, 8, 8, 64, 3, 1, 1, 8, 8}, 64)}) {
    const double error = selftest::error_against_reference(rounded, *backend, DType::f32);
    CHECK(error < (tf32 ? 2e-3 : 1e-6));
    CHECK((error > 1e-4) == tf32);
  }
  CHECK(selftest::error_against_reference(search, *backend, DType::f32) < 1e-6);
}

TEST_CASE("a lone kernel makes no context on a GPU that it was not given") {
  const StrictMachine machine;
  const float on_host = 0;
  CHECK_FALSE(cuda::reaches(3, &on_host));
  CHECK(doubles::record().contexts == std::set{3});
  int current = -1;
  cudaGetDevice(&current);
  CHECK(current == 0);
}

struct Workload {
  double width;
  bool small_stem;
  int64_t batch, side;
  std::vector<std::string> trunks{"resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnet200"};
  int64_t image_width = side;
};

// The three passes of each.
void lower_convolutions(Backend& backend, const Graph& graph, DType precision) {
  for (const Node& node : graph.trace().nodes) {
    const auto* conv = std::get_if<op::Conv>(&node.op);
    if (conv == nullptr) continue;
    const Operand half{.dtype = precision}, single{.dtype = DType::f32};
    backend.lower(*conv);
    backend.lower(op::ConvDataGrad{conv->window, conv->filters, {half}, {half}, {half}});
    backend.lower(op::ConvWeightGrad{conv->window, conv->filters, {half}, {half}, {single}});
  }
}

// Returns the plans that cuDNN built for the trunks.
std::vector<doubles::BuiltPlan> plan_trunks(int compute_capability, DType precision, const Workload& workload,
                                            bool tf32 = false) {
  const StrictMachine machine({.compute_capability = compute_capability, .idle = true});
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {.tf32 = tf32});
  for (const std::string& name : workload.trunks) {
    State state(*backend);
    Graph graph;
    trunk_named(name, {workload.width, workload.small_stem})(
        Scope(graph, Parameters(state, "encoder", precision), {}),
        graph.input(precision, {workload.batch, workload.side, workload.image_width, 3}));
    lower_convolutions(*backend, graph, precision);
  }
  return doubles::record().plans;
}

TEST_CASE("cuDNN plans every convolution of every ResNet") {
  const int compute_capability = GENERATE(75, 80, 86, 89, 90, 100);
  const DType precision = GENERATE(DType::bf16, DType::f16, DType::f32);
  if (compute_capability < 80 && precision == DType::bf16) return;
  CAPTURE(compute_capability, name_of(precision));
  CHECK(plan_trunks(compute_capability, precision, {1, true, 256, 32}).size() >= 3 * 29);
  const auto plans = plan_trunks(compute_capability, precision, {1, false, 256, 224});
  REQUIRE(plans.size() >= 3 * 29);
  if (precision == DType::f32) {
    CHECK(std::ranges::none_of(plans, &doubles::BuiltPlan::tensor_cores));
    return;
  }
  CHECK((plans[0].channels == 16 && plans[0].filter_size == 4));  // The stem, folded.
  CHECK(std::ranges::all_of(plans, [](const auto& plan) { return plan.tensor_cores && !plan.fallback; }));
}

TEST_CASE("cuDNN plans every convolution of ResNet-50 on tensor cores in TF32") {
  const auto plans = plan_trunks(GENERATE(80, 86, 89, 90, 100), DType::f32, {1, false, 256, 224, {"resnet50"}}, true);
  CHECK(plans.size() >= 3 * 23);
  CHECK(std::ranges::all_of(plans, [](const auto& plan) { return plan.tensor_cores && !plan.fallback; }));
}

TEST_CASE("cuDNN plans every convolution of PAWS's published steps") {
  const auto [compute_capability, precision] =
      GENERATE(table<int, DType>({{75, DType::f16}, {90, DType::bf16}, {100, DType::f32}}));
  // Rows of the pass of supports and large views, and of the small views' pass. The counts are of distinct layers.
  const std::vector<std::string> wide{"wide_resnet28w2"}, deep{"resnet50", "resnet50w2", "resnet50w4"};
  for (const auto& [workload, layers] :
       {std::pair(Workload{1, true, 1280 + 512, 32, wide}, 12U), std::pair(Workload{1, true, 1536, 18, wide}, 12U),
        std::pair(Workload{1, false, 105 + 128, 224, deep}, 69U), std::pair(Workload{1, false, 384, 96, deep}, 69U)}) {
    CAPTURE(compute_capability, name_of(precision), workload.side);
    const auto plans = plan_trunks(compute_capability, precision, workload);
    CHECK(plans.size() >= 3 * layers);
    if (precision == DType::f32) continue;
    CHECK(std::ranges::all_of(plans, [](const auto& plan) { return plan.tensor_cores && !plan.fallback; }));
  }
}

TEST_CASE("cuDNN plans every convolution of SphereNet, for faces and for people") {
  const auto [compute_capability, precision] = GENERATE(table<int, DType>(
      {{75, DType::f16}, {80, DType::bf16}, {90, DType::bf16}, {90, DType::f32}, {100, DType::bf16}}));
  for (const auto& [height, width] : {std::pair(112, 96), std::pair(384, 128)}) {
    CAPTURE(compute_capability, name_of(precision), height);
    const auto plans = plan_trunks(compute_capability, precision, {1, true, 128, height, {"spherenet20"}, width});
    CHECK(plans.size() >= 3 * 8);
    if (precision == DType::f32) continue;
    CHECK(std::ranges::all_of(plans, [](const auto& plan) { return plan.tensor_cores && !plan.fallback; }));
  }
}

TEST_CASE("cuDNN plans a Vision Transformer's patches as a 1 x 1 convolution, with pixels left over or not") {
  const auto [compute_capability, precision] = GENERATE(table<int, DType>({{75, DType::f16},
                                                                           {80, DType::bf16},
                                                                           {89, DType::f16},
                                                                           {90, DType::bf16},
                                                                           {90, DType::f32},
                                                                           {100, DType::bf16}}));
  for (const auto& [trunk, channels] :
       {std::pair("vit_small_patch8", 192), {"vit_small_patch14", 592}, {"vit_base_patch16", 768}}) {
    for (const auto& [height, width] : {std::pair(224, 224), std::pair(250, 131)}) {
      CAPTURE(compute_capability, name_of(precision), trunk, height);
      const auto plans = plan_trunks(compute_capability, precision, {1, false, 64, height, {trunk}, width});
      CHECK(plans.size() >= 3);
      for (const auto& plan : plans) {
        CHECK((plan.channels == channels && plan.filter_size == 1));
        CHECK((precision == DType::f32 || (plan.tensor_cores && !plan.fallback)));
      }
    }
  }
}

TEST_CASE("cuDNN plans each kind of stem for other numbers of bands") {
  const auto [compute_capability, precision] = GENERATE(table<int, DType>(
      {{75, DType::f16}, {80, DType::bf16}, {90, DType::bf16}, {90, DType::f32}, {100, DType::bf16}}));
  for (const int64_t bands : {2, 4, 13, 224}) {
    CAPTURE(compute_capability, name_of(precision), bands);
    const StrictMachine machine({.compute_capability = compute_capability, .idle = true});
    SingleProcess alone;
    const auto backend = cuda::make_backend(alone, {});
    Graph graph;
    const Tensor images = graph.input(precision, {32, 224, 224, bands});
    conv2d(images, graph.input(precision, {64, 3, 3, bands}), 1);
    conv2d(images, graph.input(precision, {64, 7, 7, bands}), 2);
    conv2d(images, graph.input(precision, {384, 14, 14, bands}), 14, Padding::none);
    lower_convolutions(*backend, graph, precision);
    const auto plans = doubles::record().plans;
    CHECK(plans.size() >= 3 * 3);
    if (precision == DType::f32) continue;
    CHECK(std::ranges::all_of(plans, [](const auto& plan) { return plan.tensor_cores && !plan.fallback; }));
  }
}

TEST_CASE("cuDNN plans every convolution of the published GeoFeatureNet") {
  const auto [compute_capability, precision] =
      GENERATE(table<int, DType>({{75, DType::f16}, {90, DType::bf16}, {100, DType::f32}}));
  CAPTURE(compute_capability, name_of(precision));
  const StrictMachine machine({.compute_capability = compute_capability, .idle = true});
  SingleProcess alone;
  const auto backend = cuda::make_backend(alone, {});
  State state(*backend);
  Graph graph;
  GeoFeatureNet()(Scope(graph, Parameters(state, "encoder", precision), {}), graph.input(DType::u8, {8, 384, 256, 3}));
  lower_convolutions(*backend, graph, precision);
  CHECK(doubles::record().plans.size() >= 3 * 50);
}

TEST_CASE("cuDNN plans them at other widths, batches and sizes, and on other GPUs", "[.wide]") {
  const int compute_capability = GENERATE(75, 80, 86, 89, 90, 100, 120);
  const DType precision = GENERATE(DType::bf16, DType::f16, DType::f32);
  if (compute_capability < 80 && precision == DType::bf16) return;
  const Workload workload = GENERATE(values<Workload>({{1, false, 1024, 224},
                                                       {1, false, 1, 224},
                                                       {2, false, 32, 224},
                                                       {4, false, 64, 96},
                                                       {0.3, false, 7, 111},
                                                       {0.25, true, 128, 28},
                                                       {0.1, true, 512, 18}}));
  CAPTURE(compute_capability, name_of(precision), workload.width, workload.batch, workload.side);
  CHECK(plan_trunks(compute_capability, precision, workload).size() >= 3 * 20);
}

}  // namespace
}  // namespace tacit
