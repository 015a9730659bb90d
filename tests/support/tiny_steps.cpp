#include "tests/support/tiny_steps.h"

#include <numeric>

#include "engine/ops.h"
#include "engine/random.h"
#include "tools/selftest/selftest.h"

namespace tacit::testing {
namespace {

bool is_statistic(const std::string& name) { return name.find("running_") != std::string::npos; }

// The changes of all variables whose names share a first word, such as "encoder", end to end.
std::map<std::string, std::vector<double>> changes(const TinyResult& result) {
  std::map<std::string, std::vector<double>> by_kind;
  for (const auto& [name, array] : result.after) {
    const bool apart = name.starts_with("queue") || name.starts_with("loss_scale");
    const std::string kind = is_statistic(name) ? "statistics" : name.substr(0, name.find('.'));
    std::vector<double>& change = by_kind[apart ? name : kind];
    const std::vector<double> before = result.before.at(name).values<double>(), after = array.values<double>();
    for (size_t i = 0; i < after.size(); ++i) change.push_back(after[i] - before[i]);
  }
  return by_kind;
}

double relative_error(const std::vector<double>& actual, const std::vector<double>& expected) {
  return selftest::relative_error(Array::of({std::ssize(actual)}, actual), Array::of({std::ssize(expected)}, expected));
}

// About what an untrained network's layers give. Frozen at a variance of 1, it would embed all images alike.
void disturb_statistics(NamedArrays& arrays) {
  for (auto& [name, array] : arrays) {
    if (!is_statistic(name)) continue;
    Random random(0, name);
    std::vector<float> values = array.values<float>();
    const double centre = name.ends_with("var") ? 0.2 : 0;
    for (float& value : values) value = static_cast<float>(centre + random.uniform(-0.1, 0.1));
    array = Array::of(array.shape, values);
  }
}

void move_clear_of_kinks(NamedArrays& arrays, float margin) {
  for (auto& [name, array] : arrays) {
    if (!is_of_a_network(name)) continue;
    const std::string layer = "encoder" + name.substr(name.find('.'), name.rfind('.') - name.find('.'));
    std::vector<float> values = array.values<float>();
    if (name.find("prelu") != std::string::npos) {
      std::ranges::fill(values, 0.9F);
    } else if (name.ends_with(".bias") && arrays.contains(layer + ".running_mean")) {
      for (size_t channel = 0; channel < values.size(); ++channel)
        values[channel] = channel % 4 == 3 ? -margin : margin;
    } else if (name.ends_with(".bias") && layer.find("unet") != std::string::npos &&
               layer.find("conv") != std::string::npos) {
      std::ranges::fill(values, margin);
    } else {
      continue;
    }
    array = Array::of(array.shape, values);
  }
}

}  // namespace

Array TinyView::images(int step, int view) const {
  const int64_t channels = bands > 0 ? bands : 3, half = bands > 0 ? 2048 : 128;
  std::vector<float> levels;
  for (int64_t image = 0; image < batch; ++image) {
    Random own(stream, "colour", step, image), noise(view, "noise", step, image);
    std::vector<int64_t> colour(channels);
    for (int64_t& level : colour) level = own.below(half);
    for (int64_t i = 0; i < side * width * channels; ++i) {
      levels.push_back(static_cast<float>(colour[i % channels] + noise.below(half)) / (bands > 0 ? 4095.F : 1.F));
    }
  }
  const Shape shape{batch, side, width, channels};
  return bands > 0 ? Array::of(shape, levels) : Array::of(shape, std::vector<uint8_t>(levels.begin(), levels.end()));
}

PerStep TinySteps::inputs_of(Graph& graph) {
  return [&](DType dtype, const Shape& shape, const auto& fill) {
    per_step.push_back({Array(dtype, shape), fill});
    return graph.input(dtype, shape);
  };
}

TinyResult TinySteps::run(Backend& backend, Communicator* world, State& state, const Tracer& trace) const {
  SingleProcess alone;
  Communicator& peers = world != nullptr ? *world : alone;
  const Ranks ranks = peers.ranks();
  Graph graph(ranks, saving);
  std::vector<Tensor> inputs;
  inputs.reserve(views.size());
  for (const TinyView& view : views) {
    inputs.push_back(graph.input(view.bands > 0 ? DType::f32 : DType::u8,
                                 {view.batch / ranks.count, view.side, view.width, view.bands > 0 ? view.bands : 3}));
  }
  const TinyStep traced = trace(inputs, graph.input(DType::f32, {}));

  TinyResult result;
  const auto over_ranks = [&](const Tensor& x) { return sum_over_ranks(x) / ranks.count; };
  std::vector<Tensor> outputs{over_ranks(traced.loss), traced.update.applied};
  std::vector<std::vector<double>*> series{&result.losses, &result.applied};
  for (const auto& [name, metric] : traced.metrics) {
    outputs.push_back(over_ranks(metric));
    series.push_back(&result.metrics[name]);
  }
  Program compiled(graph, outputs, backend, program);

  NamedArrays start = state.initial_values(seed);
  start["loss_scale.scale"] = Array::of<double>({}, {loss_scale});
  if (used_statistics) disturb_statistics(start);
  if (kink_margin > 0) move_clear_of_kinks(start, static_cast<float>(kink_margin));
  if (adjust_start) adjust_start(start);
  state.write(start);
  result.before = state.gather(peers);
  const auto collect = [&] {
    const std::vector<Array>& values = compiled.collect();
    for (size_t i = 0; i < series.size(); ++i) series[i]->push_back(values[i].values<double>()[0]);
  };
  for (int t = 0; t < steps; ++t) {
    std::vector<Array> pixels(views.size());
    std::vector<Feed> feeds;
    for (int view = 0; view < std::ssize(views); ++view) {
      Feed& mine = feeds.emplace_back(pixels[view] = views[view].images(t, view));
      const size_t share = mine.bytes.size() / ranks.count;
      mine.bytes = mine.bytes.subspan(ranks.rank * share, share);
    }
    const Array step_rate = Array::of<double>({}, {rate / (t + 1)});
    feeds.emplace_back(step_rate);
    for (size_t i = 0; i < per_step.size(); ++i) {
      Array& values = result.fed[std::to_string(t) + "." + std::to_string(i)] = per_step[i].values;
      per_step[i].fill(t, values);
      feeds.emplace_back(values);
    }
    compiled.launch(feeds);
    if (compiled.in_flight() == 2) collect();
  }
  while (compiled.in_flight() > 0) collect();
  result.after = state.gather(peers);
  return result;
}

bool is_of_a_network(const std::string& name) {
  return name.find("encoder.") != std::string::npos || name.starts_with("student.") || name.starts_with("teacher.");
}

Tensor standardized(const Scope& scope, const Tensor& pixels) {
  PixelStatistics statistics{{0.5, 0.45, 0.4}, {0.2, 0.25, 0.3}};
  for (int c = 3; c < pixels.size(-1); ++c) {
    statistics.mean.push_back(0.4 + 0.01 * c);
    statistics.deviation.push_back(0.35 - 0.01 * c);
  }
  return standardize(pixels, statistics, scope.precision());
}

double largest_difference(const TinyResult& actual, const TinyResult& expected) {
  double worst = relative_error(actual.losses, expected.losses);
  for (const auto& [name, values] : expected.metrics) {
    if (name != "accuracy") worst = std::max(worst, relative_error(actual.metrics.at(name), values));
  }
  const auto actual_changes = changes(actual);
  for (const auto& [kind, change] : changes(expected)) {
    worst = std::max(worst, relative_error(actual_changes.at(kind), change));
  }
  return worst;
}

double largest_scale_error(const TinyResult& actual, const TinyResult& expected) {
  double worst = 0;
  for (const auto& [name, array] : expected.after) {
    if (!name.starts_with("velocity.") || array.shape.size() < 2) continue;
    const std::vector<double> right = array.values<double>(), got = actual.after.at(name).values<double>();
    const double square = std::inner_product(right.begin(), right.end(), right.begin(), 0.);
    if (square > 0)
      worst = std::max(worst, std::abs(1 - std::inner_product(got.begin(), got.end(), right.begin(), 0.) / square));
  }
  return worst;
}

}  // namespace tacit::testing
