#include "methods/ladder/paws_head.h"

#include <algorithm>

#include "engine/optimizer.h"
#include "engine/schedule.h"
#include "objectives/paws.h"

namespace tacit {
namespace {

constexpr int64_t head_steps = 200, fewest_head_rows = 128, neighbours_as_views = 5;
constexpr int64_t supports_in_a_step = 200, supports_that_vote = 1000;
constexpr double head_rate = 1e-3;

using ClassRows = std::vector<std::vector<int64_t>>;

// About `wanted` rows, of which row i has class i mod classes. A class with too few repeats them.
std::vector<int64_t> draw_supports(const ClassRows& members, int64_t wanted, Random random) {
  const int64_t classes = std::ssize(members);
  const auto largest = std::ranges::max_element(members, {}, &std::vector<int64_t>::size);
  const int64_t each = std::clamp<int64_t>(wanted / classes, 1, std::ssize(*largest));
  std::vector<int64_t> rows(each * classes);
  for (int64_t c = 0; c < classes; ++c) {
    const int64_t count = std::ssize(members[c]), first = random.below(count);
    for (int64_t i = 0; i < each; ++i) rows[i * classes + c] = members[c][(first + i) % count];
  }
  return rows;
}

Tensor residual_head(const Scope& scope, const Tensor& x) {
  return x + matmul(x, scope.weight("weight", {x.size(1), x.size(1)}, Initializer::constant(0)), {.b = true});
}

class PawsHead {
 public:
  PawsHead(const Session& session, const FeatureSpace& space, const KnownLabels& known, uint64_t seed)
      : session_(session),
        space_(space),
        members_(members_of_classes(known, space.classes)),
        seed_(seed),
        options_{.supports = {space.classes}},
        state_(*session.backend),
        parameters_(state_, "head", DType::f32),
        optimizer_(state_, parameters_, {.kind = OptimizerOptions::Kind::adamw}) {}

  void train(const std::vector<float>& shares) {
    const int64_t batch = std::max(fewest_head_rows, 2 * space_.classes);
    Graph graph;
    const Tensor supports = input_of(graph, supports_at(0, supports_in_a_step).rows), first = input_of(graph, batch),
                 second = input_of(graph, batch), prior = graph.constant(Array::of({space_.classes}, shares));
    const Tensor loss = paws_loss({residual_head}, parameters_, options_, {{supports}, {first, second}, prior}).loss;
    const Update update = optimizer_.minimize(loss, {graph.input(DType::f32, {})});
    Program step(graph, {update.applied}, *session_.backend, session_.program);
    state_.write(state_.initial_values(seed_));

    const ValueSchedule rate = cosine_schedule(head_rate, 0);
    std::vector<int64_t> images(batch), neighbours(batch);
    for (int64_t t = 0; t < head_steps; ++t) {
      Random random(seed_, "paws head views", t);
      for (int64_t i = 0; i < batch; ++i) {
        const auto& near = space_.neighbours[images[i] = random.below(space_.directions.rows)];
        neighbours[i] = near[random.below(std::min(neighbours_as_views, std::ssize(near)))].index;
      }
      step.run({supports_at(t, supports_in_a_step).array(), rows_at(space_.directions, images).array(),
                rows_at(space_.directions, neighbours).array(),
                Array::of({}, std::vector{rate(static_cast<double>(t) / head_steps)})});
    }
  }

  Matrix soft_labels() const {
    const Matrix voters = supports_at(head_steps, supports_that_vote);
    Graph graph;
    const Scope scope(graph, parameters_, {.training = false});
    const Tensor queries = input_of(graph, space_.directions.rows), supports = input_of(graph, voters.rows);
    const Tensor chances =
        soft_assign(residual_head(scope, queries), residual_head(scope, supports),
                    {options_.supports.labels({supports}), space_.classes, options_.temperature, options_.smoothing});
    Program program(graph, {chances}, *session_.backend, session_.program);
    return {space_.classes, program.run({space_.directions.array(), voters.array()})[0].values<float>()};
  }

 private:
  Tensor input_of(Graph& graph, int64_t rows) const {
    return graph.input(DType::f32, {rows, space_.directions.columns});
  }
  Matrix supports_at(int64_t step, int64_t wanted) const {
    return rows_at(space_.directions, draw_supports(members_, wanted, Random(seed_, "paws head supports", step)));
  }

  const Session& session_;
  const FeatureSpace& space_;
  ClassRows members_;
  uint64_t seed_;
  PawsOptions options_;
  State state_;
  Parameters parameters_;
  Optimizer optimizer_;
};

}  // namespace

// On one thread: its kernels are so short that on a busy machine, two threads wait for each other thirty times as long.
Matrix guess_by_paws(const FeatureSpace& space, const KnownLabels& known, uint64_t seed) {
  Settings settings(joined({device_settings(), loader_settings()}));
  settings.inherit({{"device", "cpu"}, {"threads", "1"}}, "the head's");
  SingleProcess alone;
  Observer silence;
  const Session session(settings, alone, silence);
  const std::vector<float> shares = class_shares(space, known);
  PawsHead head(session, space, known, seed);
  head.train(shares);
  return balanced(head.soft_labels(), 4, shares, known);
}

}  // namespace tacit
