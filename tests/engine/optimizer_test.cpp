// The optimiser, its schedules and its state, against formulas written out by hand.
#include <cmath>

#include "engine/error.h"
#include "engine/ops.h"
#include "engine/optimizer.h"
#include "engine/program.h"
#include "engine/reference/reference_backend.h"
#include "engine/schedule.h"
#include "tests/support/catch.h"
#include "tests/support/thread_ranks.h"
#include "tools/selftest/selftest.h"

namespace tacit {
namespace {

TEST_CASE("a shard's gradient stays on its rank, and stops every rank's step if it is not finite") {
  std::array<NamedArrays, 2> states;
  testing::run_ranks(2, [&](Communicator& world) {
    const auto backend = make_reference_backend(world);
    State state(*backend);
    const Parameters parameters(state, "model", DType::f32);
    const Optimizer optimizer(state, parameters, {.momentum = 0});
    Graph graph(world.ranks());
    const Scope scope(graph, parameters, {});
    const Tensor before = scope.parameter("before", {1}, {});
    const Variable& run = parameters.weights->declare_shard("table", {16, 1}, world.ranks());
    const Tensor table = graph.variable(*parameters.weights, run).with_gradient();
    const Tensor shared = before + scope.parameter("after", {1}, {});
    const Tensor loss = sum(table) * graph.input(DType::f32, {}) + sum(shared) * (world.ranks().rank + 1);
    Program program(graph, {optimizer.minimize(loss, {full(graph, {}, 1)}).applied}, *backend);
    state.write(state.initial_values(0));
    for (const double slope : world.ranks().rank == 0 ? std::array{2., 2.} : std::array<double, 2>{INFINITY, 6}) {
      program.run({Array::of<double>({}, {slope})});
    }
    states.at(world.ranks().rank) = state.gather(world, world.ranks().rank == 0);
  });
  std::vector<double> table(8, -1);
  table.resize(16, -3);
  CHECK(states[0].at("model.table").values<double>() == table);
  CHECK(states[0].at("model.before").values<double>()[0] == -1.5);
  CHECK(states[0].at("model.after").values<double>()[0] == -1.5);
  CHECK(states[1].empty());
}

TEST_CASE("the loss scale doubles after 2000 clean steps") {
  SingleProcess alone;
  const auto backend = make_reference_backend(alone);
  State state(*backend);
  const Parameters parameters(state, "model", DType::f16);
  const Optimizer sgd(state, parameters, {});
  Graph graph;
  const Tensor w = Scope(graph, parameters, {}).parameter("w", {2}, Initializer::constant(1));
  Program program(graph, {sgd.minimize(sum(w * w), {full(graph, {}, 0.01)}).loss_scale}, *backend);
  state.write(state.initial_values(0));
  for (int step = 1; step < 1999; ++step) program.run({});
  CHECK(program.run({})[0].values<int>()[0] == 65536);
  CHECK(program.run({})[0].values<int>()[0] == 131072);
  CHECK(program.run({})[0].values<int>()[0] == 131072);
}

// One tensor under an optimiser, written out from the papers.
struct ByHand {
  VariableRule rule;
  std::vector<double> w, v = std::vector<double>(w.size()), u = v;
  double ratio = 0;

  // The loss is the sum of slope * w + w^2 / 2.
  void step(const OptimizerOptions& o, double rate, double slope, int n) {
    double w_squared = 0, g_squared = 0;
    for (const double x : w) w_squared += x * x, g_squared += (slope + x) * (slope + x);
    const double norm = std::sqrt(w_squared), decay = rule.weight_decay, mu = o.momentum, eta = rate * rule.rate;
    ratio = rule.lars && norm > 0 ? o.trust * norm / (std::sqrt(g_squared) + decay * norm + 1e-8) : 1;
    for (size_t i = 0; i < w.size(); ++i) {
      const double g = ratio * (slope + w[i] + decay * w[i]);
      if (o.kind == OptimizerOptions::Kind::sgd) {
        v[i] = mu * v[i] + g;
        w[i] -= eta * (o.nesterov ? g + mu * v[i] : v[i]);
      } else if (o.kind == OptimizerOptions::Kind::sgd_rate_inside) {
        v[i] = mu * v[i] - eta * g;
        w[i] += o.nesterov ? mu * v[i] - eta * g : v[i];
      } else {
        v[i] = mu * v[i] + (1 - mu) * g;
        u[i] = 0.999 * u[i] + 0.001 * g * g;
        w[i] -= eta * std::sqrt(1 - std::pow(0.999, n)) / (1 - std::pow(mu, n)) * v[i] / (std::sqrt(u[i]) + o.epsilon);
      }
    }
  }
};

TEST_CASE("each variable follows its own rule, and a step that overflows counts for nothing") {
  using Kind = OptimizerOptions::Kind;
  OptimizerOptions options =
      GENERATE(values<OptimizerOptions>({{.kind = Kind::sgd},
                                         {.kind = Kind::sgd, .nesterov = true},
                                         {.kind = Kind::sgd_rate_inside},
                                         {.kind = Kind::sgd_rate_inside, .nesterov = true},
                                         {.kind = Kind::adam, .momentum = 0.5, .epsilon = 0.1}}));
  std::map<std::string, ByHand> tensors{{"lars", {{1, 0.1, true}, std::vector(9000, 0.5)}},
                                        {"lars from zero", {{1, 0.1, true}, {0, 0, 0}}},
                                        {"fast", {{3, 0.2}, {-2, -2}}},
                                        {"frozen", {{0, 0.2}, {1}}}};
  options.trust = 0.2;
  options.rule = [&](const Variable& variable) { return tensors.at(variable.name).rule; };
  SingleProcess alone;
  const auto backend = make_reference_backend(alone);
  State state(*backend);
  const Parameters parameters(state, "net", GENERATE(DType::f32, DType::f16));
  const Optimizer optimizer(state, parameters, options);
  Graph graph;
  const Tensor rate = graph.input(DType::f32, {}), slope = graph.input(DType::f32, {});
  Tensor loss = full(graph, {}, 0);
  for (const auto& [name, tensor] : tensors) {
    const Tensor copy =
        Scope(graph, parameters, {}).weight(name, {std::ssize(tensor.w)}, Initializer::constant(tensor.w[0]));
    const Tensor w = cast(copy, DType::f32);
    loss = loss + sum(slope * w + w * w / 2);
  }
  const Update update = optimizer.minimize(loss, {rate});
  Program program(graph, {update.applied, update.weight_decay, update.trust_mean, update.trust_min, update.trust_max},
                  *backend);
  state.write(state.initial_values(0));
  const auto step = [&](double eta, double x) {
    std::vector<double> numbers;
    for (const Array& out : program.run({Array::of<double>({}, {eta}), Array::of<double>({}, {x})})) {
      numbers.push_back(out.values<double>()[0]);
    }
    return Array::of({5}, numbers);
  };

  for (int n = 1; n <= 4; ++n) {
    CHECK(step(1, INFINITY).values<double>()[0] == 0);
    double penalty = 0;
    for (auto& [name, tensor] : tensors) {
      for (const double w : tensor.w) penalty += tensor.rule.weight_decay * w * w / 2;
      tensor.step(options, 0.1 * n, 0.7, n);
    }
    const double a = tensors["lars"].ratio, b = n == 1 ? a : tensors["lars from zero"].ratio;
    const std::vector<double> expected{1, penalty, (a + b) / 2, std::min(a, b), std::max(a, b)};
    CHECK(selftest::relative_error(step(0.1 * n, 0.7), Array::of({5}, expected)) < 1e-11);
  }
  const NamedArrays after = state.read();
  for (const auto& [name, tensor] : tensors) {
    CAPTURE(name, options.kind, options.nesterov);
    CHECK(selftest::relative_error(after.at("net." + name), Array::of({std::ssize(tensor.w)}, tensor.w)) < 1e-11);
  }
}

TEST_CASE("a schedule warms up into a cosine, drops where it is told to, or fits into fewer steps") {
  using enum RateSchedule::Decay;
  RateSchedule paws{cosine_after_warmup, 3.2, 30, 10, 10, 0.8, 0.032};
  CHECK(paws.at(0) == 0.8);
  CHECK(paws.at(50) == Approx(2));
  CHECK(paws.at(100) == 3.2);
  CHECK(paws.at(150) == Approx(0.032 + 3.168 * (1 + std::sqrt(0.5)) / 2));
  CHECK(paws.at(300) == Approx(0.032));
  paws.steps = 6;
  CHECK(paws.at(4) == Approx((3.2 + 0.032) / 2));

  RateSchedule probe{.decay = steps, .peak = 1, .epochs = 15, .steps_per_epoch = 2, .drops = {60, 70, 80, 90}};
  CHECK(std::vector{probe.at(17), probe.at(18), probe.at(21), probe.at(22), probe.at(24), probe.at(28)} ==
        std::vector{1., 0.1, 0.1, 0.01, 0.001, 0.0001});
  probe.drop_epochs = {5, 6};
  probe.drop_factor = 0.5;
  CHECK(std::vector{probe.at(9), probe.at(10), probe.at(29)} == std::vector{1., 0.5, 0.25});
  probe.decay = exponential;
  CHECK(probe.at(10) == 1);
  CHECK(probe.at(20) == Approx(std::sqrt(0.001)));
}

TEST_CASE("state refuses a missing or mis-shaped tensor by name") {
  SingleProcess alone;
  const auto backend = make_reference_backend(alone);
  State state(*backend);
  state.add("net", DType::f32).declare("w", {2, 3, 3, 5});
  CHECK_THROWS_WITH(state.write({}), ContainsSubstring("net.w is missing"));
  CHECK_THROWS_WITH(state.write({{"net.w", Array(DType::f32, {2, 3, 3, 5})}}), ContainsSubstring("needs [2, 5, 3, 3]"));
}

}  // namespace
}  // namespace tacit
