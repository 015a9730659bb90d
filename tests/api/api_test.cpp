// The public C++ interface, through libtacit.so. test_examples.py has what needs images on disk.
#include <cmath>
#include <optional>

#include "small_method.h"
#include "tests/support/catch.h"

namespace api_test {
namespace {

using tacit::Step;
using tacit::Tensor;

tacit::Metrics one_step(const std::function<Tensor(Step&)>& loss, const tacit::Batch& batch = {}) {
  const Noise noise;
  return tacit::Trainer({.name = "test", .loss = loss}, tiny()).step(batch.views.empty() ? noise.batch() : batch, 0.1);
}

TEST_CASE("each function of a loss gives what one works out by hand") {
  std::map<std::string, double> expected;
  const tacit::Metrics metrics = one_step([&](Step& step) {
    const auto expect = [&](const Tensor& value, double number) {
      const std::string name = "case" + std::to_string(expected.size());
      step.report(name, value);
      expected[name] = number;
    };
    const Tensor x = step.constant({2, 2}, {1, 2, 3, 4}), row = step.constant({2}, {2, 8});
    const auto at = [](const Tensor& of, int64_t i) { return slice(reshape(of, {4}), 0, i, 1); };
    expect(at(x + row, 1), 10);
    expect(at(x - row, 2), 1);
    expect(at(x * row, 3), 32);
    expect(at(x / row, 1), 0.25);
    expect(at((5 - x) / 2 + 3 * (1 + -x) - 1, 1), -2.5);
    expect(at(exp(x), 1), std::exp(2));
    expect(at(log(x), 2), std::log(3));
    expect(at(sqrt(x), 3), 2);
    expect(sum(relu(x - 2.5)), 2);
    expect(at(l2_normalize(x), 2), 0.6);
    expect(at(matmul(x, x), 1), 10);
    expect(at(matmul(x, x, tacit::Transpose::first), 1), 14);
    expect(at(matmul(x, x, tacit::Transpose::second), 1), 11);
    expect(at(concat(sum(x, 0), mean(x, 0), 1), 1), 6);
    expect(at(concat(sum(x, 1), mean(x, 1), 0), 3), 3.5);
    expect(mean(logsumexp(x, 1)), 2 + std::log(1 + std::exp(1)));
    expect(mean(all_gather(x)), 2.5);
    expect(step.cross_entropy(step.constant({4, 2}, {1, 0, 1, 0, 1, 0, 0, 1})), std::log(1 + std::exp(1)) - 0.75);
    return classify(step);
  });
  for (const auto& [name, number] : expected) {
    CAPTURE(name);
    CHECK(metrics.at(name) == Approx(number).epsilon(1e-5));
  }
}

TEST_CASE("a trainer follows the caller's rate") {
  const Noise noise;
  tacit::Trainer trainer({.name = "test", .loss = classify}, tiny());
  const double first = trainer.step(noise.batch(), 0).at("loss");
  CHECK(trainer.step(noise.batch(), 0).at("loss") == first);
  for (int step = 0; step < 20; ++step) trainer.step(noise.batch(), 0.02);
  CHECK(trainer.step(noise.batch(), 0).at("loss") < first / 4);
}

TEST_CASE("a wrong batch is refused by name, and the trainer goes on") {
  const Noise noise;
  tacit::Trainer trainer({.name = "test", .loss = classify}, tiny());
  CHECK_THROWS_WITH(trainer.save("never"), ContainsSubstring("before the first step"));
  const auto with = [&](void (*change)(tacit::Batch&)) {
    tacit::Batch batch = noise.batch();
    change(batch);
    return trainer.step(batch, 0.1);
  };
  CHECK_THROWS_WITH(with([](tacit::Batch& b) { b.views.clear(); }), ContainsSubstring("batch.views must"));
  CHECK_THROWS_WITH(with([](tacit::Batch& b) { b.views[0].count = 5; }), ContainsSubstring("batch.views[0] must"));
  CHECK_THROWS_WITH(with([](tacit::Batch& b) { b.labels[3] = 2; }), ContainsSubstring("batch.labels must"));
  CHECK_THROWS_WITH(with([](tacit::Batch& b) { b.labels.pop_back(); }), ContainsSubstring("batch.labels must"));
  CHECK_THROWS_WITH(with([](tacit::Batch& b) { b.views.push_back(b.views[0]); }), ContainsSubstring("first step's"));
  CHECK_THROWS_WITH(trainer.step(noise.batch(), NAN), ContainsSubstring("rate must"));
  CHECK(std::isfinite(trainer.step(noise.batch(), 0.1).at("loss")));
}

TEST_CASE("a wrong method is refused by name") {
  CHECK_THROWS_WITH(one_step({}), ContainsSubstring("method.loss is empty"));
  CHECK_THROWS_WITH(one_step([](Step& s) { return s.features(0); }), ContainsSubstring("loss needs one number"));
  CHECK_THROWS_WITH(one_step([](Step& s) { return s.features(1); }), ContainsSubstring("view is 1"));
  CHECK_THROWS_WITH(one_step([](Step& s) { return s.constant({3}, {1}); }), ContainsSubstring("shape is [3]"));
  CHECK_THROWS_WITH(one_step([](Step& s) { return sum(s.features(0), 2); }), ContainsSubstring("sum needs"));
  CHECK_THROWS_WITH(one_step([](Step& s) { return stop_gradient(classify(s)); }), ContainsSubstring("any weight"));
  CHECK_THROWS_WITH(one_step([](Step& s) { return classify(s) * s.parameter("x"); }), ContainsSubstring("x is not"));
  CHECK_THROWS_WITH(tacit::Trainer({.name = "a/b", .loss = classify}), ContainsSubstring("method.name"));
  CHECK_THROWS_WITH(tacit::Trainer({.name = "a", .loss = classify, .parameters = {{"lr", 1}}}),
                    ContainsSubstring("lr is one of tacit's"));
  CHECK_THROWS_AS(tacit::Trainer({.name = "a", .loss = classify}, {{"widht", "1"}}), tacit::InputError);
  CHECK_THROWS_WITH(tacit::World::of(0), ContainsSubstring("MPI"));

  std::optional<Tensor> kept;
  one_step([&](Step& step) { return kept.emplace(classify(step)); });
  CHECK_THROWS_WITH(exp(*kept), ContainsSubstring("has returned"));
}

TEST_CASE("a kernel refuses an argument that cannot be right") {
  alignas(64) std::array<std::array<float, 16>, 3> memory{{{3, 4}}};
  auto& [x, y, norm] = memory;
  using tacit::kernels::L2Normalize;
  run(L2Normalize{1, 2, x.data(), y.data(), norm.data()}, {});
  CHECK(y[1] == Approx(0.8));
  CHECK_THROWS_WITH(run(L2Normalize{0, 2, x.data(), y.data(), norm.data()}, {}), ContainsSubstring("rows must"));
  CHECK_THROWS_WITH(run(L2Normalize{1, 2, x.data(), nullptr, norm.data()}, {}), ContainsSubstring("y is null"));
  CHECK_THROWS_WITH(run(L2Normalize{1, 2, &x[1], y.data(), norm.data()}, {}), ContainsSubstring("x must be aligned"));
}

}  // namespace
}  // namespace api_test
