#include "evaluate/linear_fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/permutation.h"
#include "engine/error.h"
#include "engine/schedule.h"
#include "evaluate/device_rows.h"
#include "objectives/classification.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

constexpr double momentum = 0.9;
constexpr int64_t held_out_one_in = 5, most_held_out = 50000;
// Added to each variance, as a share of their mean: a feature that almost never fires must not be blown up.
constexpr double variance_floor = 1e-4;

using Rows = std::vector<int32_t>;

// Each feature's mean and variance over a run of rows, as [2, width].
class Moments {
 public:
  Moments(const Session& session, const DeviceRows& features, int64_t rows)
      : features_(features), rows_(rows), program_(graph_, {trace()}, *session.backend, session.program) {}

  std::vector<double> from(int64_t first) {
    return program_.run({features_.select_run(first, rows_)})[0].values<double>();
  }

 private:
  Tensor trace() {
    Tensor moments = graph_.make(DType::f32, {2, features_.width()});
    graph_.emit(op::BatchNormMoments{{1, rows_, features_.width()}, features_.trace(graph_, rows_), moments});
    return moments;
  }

  const DeviceRows& features_;
  int64_t rows_;
  Graph graph_;
  Program program_;
};

struct Standardisation {
  std::vector<double> mean, deviation;

  Standardisation(const Session& session, const DeviceRows& features) : mean(features.width()), deviation(mean) {
    constexpr int64_t block = 4096;
    const int64_t width = features.width();
    std::vector<double> variance(width);
    std::map<int64_t, Moments> of_length;
    for (int64_t first = 0; first < features.rows(); first += block) {
      const int64_t rows = std::min(block, features.rows() - first);
      const std::vector<double> moments =
          of_length.try_emplace(rows, session, features, rows).first->second.from(first);
      const double share = static_cast<double>(rows) / static_cast<double>(first + rows);
      for (int64_t f = 0; f < width; ++f) {
        const double offset = moments[f] - mean[f];
        mean[f] += share * offset;
        variance[f] += share * (moments[width + f] - variance[f] + (1 - share) * offset * offset);
      }
    }
    const double typical = std::accumulate(variance.begin(), variance.end(), 0.) / static_cast<double>(width);
    if (!std::isfinite(typical)) {
      throw InputError("--load gives features that are not finite. Try --precision fp32, or other weights.");
    }
    for (int64_t f = 0; f < width; ++f) {
      deviation[f] = typical > 0 ? std::sqrt(variance[f] + variance_floor * typical) : 1;
    }
  }

  // x: [rows, width]
  Tensor operator()(const Tensor& x) const {
    const auto constant = [&](const std::vector<double>& values) {
      return x.graph().constant(Array::of({std::ssize(values)}, values));
    };
    return (x - constant(mean)) / constant(deviation);
  }

  // Makes a layer on standardised features into the same layer on raw ones.
  void fold_into(Array& weight, Array& bias) const {
    std::vector<float> weights = weight.values<float>(), biases = bias.values<float>();
    for (size_t c = 0; c < biases.size(); ++c) {
      const std::span row(&weights[c * mean.size()], mean.size());
      double shift = 0;
      for (size_t f = 0; f < row.size(); ++f) {
        row[f] = static_cast<float>(row[f] / deviation[f]);
        shift += row[f] * mean[f];
      }
      biases[c] = static_cast<float>(biases[c] - shift);
    }
    weight = Array::of(weight.shape, weights);
    bias = Array::of(bias.shape, biases);
  }
};

struct Examples {
  const Features& features;
  const Dataset& images;
  const DeviceRows& rows;
  const Standardisation& standardise;

  int32_t label(int64_t row) const { return images.label(features.indices[row]); }
};

// Every fifth row of each class, in a drawn order. A class's first row always stays, so that all can be learnt.
void hold_out(const Examples& examples, uint64_t seed, Rows& kept, Rows& held) {
  const int64_t rows = examples.features.rows(), stride = std::max(held_out_one_in, ceil_div(rows, most_held_out));
  const Permutation order(rows, Random(seed, "held out"));
  std::vector<int64_t> seen(examples.images.classes().size());
  for (int64_t position = 0; position < rows; ++position) {
    const auto row = static_cast<int32_t>(order[position]);
    (seen[examples.label(row)]++ % stride == 1 ? held : kept).push_back(row);
  }
}

// One layer for each rate, side by side in one matrix, so that a batch of features is read once for all of them.
class Layers {
 public:
  Layers(const Session& session, const Examples& examples, std::vector<double> rates, const LinearFitOptions& options)
      : session_(session),
        examples_(examples),
        rates_(std::move(rates)),
        options_(options),
        state_(*session.backend),
        bank_(state_.add("layers", DType::f32)),
        velocity_(state_.mirror(bank_, "velocity", DType::f32, VariableGroup::Role::workspace)),
        weight_(bank_.declare("weight", {outputs(), examples.features.width})),
        bias_(bank_.declare("bias", {outputs(), 1})) {
    state_.write(state_.initial_values(0));  // Zeros: the problem is convex.
  }

  void train(const Rows& rows) {
    Graph graph;
    const Tensor loss = trace_step(graph);
    Program step(graph, {loss}, *session_.backend, session_.program);
    const RateSchedule cosine{
        .decay = RateSchedule::Decay::cosine, .peak = 1, .epochs = 1, .steps_per_epoch = options_.steps};
    const int64_t count = std::ssize(rows);
    WorkMeter meter(session_.observer, layers() > 1 ? "trying rates, step" : "fitting the layer, step", options_.steps);
    for (int64_t t = 0; t < options_.steps; ++t, meter.advance()) {
      const Rows batch = batch_of([&](int64_t i) {
        const int64_t drawn = t * options_.batch + i;
        return rows[Permutation(count, Random(options_.seed, "linear fit", drawn / count))[drawn % count]];
      });
      step.launch({examples_.rows.select(batch), labels_of<int32_t>(batch), Array::of({}, std::vector{cosine.at(t)})});
      if (step.in_flight() == 2) step.collect();
    }
    if (step.in_flight() > 0) step.collect();
  }

  // Means over rows.
  struct Quality {
    double loss = 0, top1 = 0, top5 = 0;
  };
  // Of each layer.
  std::vector<Quality> measure(const Rows& rows) {
    Graph graph;
    Program program(graph, trace_outcomes(graph), *session_.backend, session_.program);
    const int64_t count = std::ssize(rows);
    std::vector<Quality> qualities(layers());
    WorkMeter meter(session_.observer, "scoring the layer on images", count);
    for (int64_t first = 0; first < count; first += options_.batch, meter.advance(options_.batch)) {
      const Rows batch = batch_of([&](int64_t i) { return rows[std::min(first + i, count - 1)]; });
      const std::vector<Array>& results = program.run({examples_.rows.select(batch), labels_of<float>(batch)});
      const std::vector<float> losses = results[0].values<float>(), ahead = results[1].values<float>();
      for (int64_t at = 0; at < std::min(options_.batch, count - first) * layers(); ++at) {
        Quality& quality = qualities[at % layers()];
        quality.loss += losses[at];
        if (std::isnan(losses[at])) continue;  // A layer that has diverged is never right.
        quality.top1 += ahead[at] < 1 ? 100 : 0;
        quality.top5 += ahead[at] < 5 ? 100 : 0;
      }
    }
    for (auto& [loss, top1, top5] : qualities) {
      for (double* total : {&loss, &top1, &top5}) *total /= static_cast<double>(count);
    }
    return qualities;
  }

  void read(Array& weight, Array& bias) const {
    const NamedArrays arrays = state_.read();
    weight = arrays.at("layers.weight");
    bias = arrays.at("layers.bias");
    bias.shape = {outputs()};
  }

 private:
  int64_t layers() const { return std::ssize(rates_); }
  int64_t classes() const { return std::ssize(examples_.images.classes()); }
  int64_t outputs() const { return layers() * classes(); }

  // [batch * layers, classes]
  Tensor trace_logits(Graph& graph) const {
    const Tensor features = examples_.standardise(examples_.rows.trace(graph, options_.batch));
    const Tensor weight = graph.variable(bank_, weight_).with_gradient();
    const Tensor bias = graph.variable(bank_, bias_).with_gradient().reshaped({outputs()});
    return (matmul(features, weight, {.b = true}) + bias).reshaped({options_.batch * layers(), classes()});
  }

  // For each example and layer: the loss, and how many classes come before its own. Of equals, the lower does.
  std::vector<Tensor> trace_outcomes(Graph& graph) const {
    std::vector<float> numbers(classes());
    std::iota(numbers.begin(), numbers.end(), 0.F);
    const Tensor logits = trace_logits(graph).reshaped({options_.batch, layers(), classes()});
    const Tensor label = graph.input(DType::f32, {options_.batch, 1, 1}),
                 each = graph.constant(Array::of({classes()}, numbers));
    const Tensor own = sum(logits * equal(label, each), 2);
    return {logsumexp(logits, 2) - own, sum(greater(logits, own) + equal(logits, own) * greater(label, each), 2)};
  }

  Tensor trace_step(Graph& graph) const {
    std::vector<int32_t> example_of_row(options_.batch * layers());
    for (size_t row = 0; row < example_of_row.size(); ++row) example_of_row[row] = static_cast<int32_t>(row / layers());
    std::vector<double> rate_of_output(outputs());
    for (int64_t output = 0; output < outputs(); ++output) rate_of_output[output] = rates_[output / classes()];

    const Tensor logits = trace_logits(graph);
    const Tensor labels = gather_rows(graph.input(DType::i32, {options_.batch}), example_of_row);
    const Tensor rates =
        graph.constant(Array::of({outputs(), 1}, rate_of_output).as(DType::f32)) * graph.input(DType::f32, {});
    const Tensor loss = classification(logits, labels).loss * static_cast<double>(layers());  // The sum over layers.
    const std::vector gradients = graph.gradients(loss, {graph.variable(bank_, weight_), graph.variable(bank_, bias_)});
    for (const auto& [variable, gradient] : {std::pair(&weight_, gradients[0]), std::pair(&bias_, gradients[1])}) {
      const Tensor value = graph.variable(bank_, *variable), velocity = graph.variable(velocity_, *variable);
      assign(velocity, momentum * velocity + gradient);
      assign(value, value - rates * velocity);
    }
    return loss;
  }

  Rows batch_of(const auto& row_at) const {
    Rows batch(options_.batch);
    for (int64_t i = 0; i < options_.batch; ++i) batch[i] = row_at(i);
    return batch;
  }

  template <class T>
  Array labels_of(const Rows& batch) const {
    std::vector<T> labels(batch.size());
    std::ranges::transform(batch, labels.begin(), [&](int32_t row) { return static_cast<T>(examples_.label(row)); });
    return Array::of({options_.batch}, labels);
  }

  const Session& session_;
  Examples examples_;
  std::vector<double> rates_;
  LinearFitOptions options_;
  State state_;
  VariableGroup &bank_, &velocity_;
  const Variable &weight_, &bias_;
};

// Of equal accuracies, the one with the lower loss.
void choose_rate(const Session& session, const Examples& examples, const LinearFitOptions& options, LinearFit& fit) {
  fit.rate = options.rates[options.rates.size() / 2];
  Rows kept, held;
  hold_out(examples, options.seed, kept, held);
  if (options.rates.size() == 1 || held.empty()) return;

  Layers layers(session, examples, options.rates, options);
  layers.train(kept);
  const std::vector<Layers::Quality> qualities = layers.measure(held);
  const auto best = std::ranges::max_element(qualities, {}, [](const auto& q) { return std::pair(q.top1, -q.loss); });
  fit.rate = options.rates[best - qualities.begin()];
  fit.held_out = std::ssize(held);
  for (size_t i = 0; i < qualities.size(); ++i) fit.rates_tried.push_back({options.rates[i], qualities[i].top1});
}

}  // namespace

LinearFit fit_linear_layer(const Session& session, const Features& features, const Dataset& images,
                           const LinearFitOptions& options) {
  if (features.rows() == 0) throw InputError("no labelled image of --data can be read. See `tacit check`.");
  const DeviceRows rows(session, features);
  const Standardisation standardisation(session, rows);
  const Examples examples{features, images, rows, standardisation};
  LinearFit fit;
  choose_rate(session, examples, options, fit);

  Rows all(features.rows());
  std::iota(all.begin(), all.end(), 0);
  Layers layer(session, examples, {fit.rate}, options);
  layer.train(all);
  const Layers::Quality quality = layer.measure(all).front();
  fit.loss = quality.loss;
  fit.top1 = quality.top1;
  fit.top5 = quality.top5;
  layer.read(fit.weight, fit.bias);
  standardisation.fold_into(fit.weight, fit.bias);
  return fit;
}

std::vector<Prediction> predictions_of(const Session& session, const LinearFit& layer, const Features& features) {
  const std::vector<float> bias = layer.bias.values<float>();
  std::vector<Prediction> predictions;
  for_products(session, features, layer.weight, [&](int64_t row, std::span<float> logits) {
    std::ranges::transform(logits, bias, logits.begin(), std::plus());
    predictions.push_back(likeliest_by_logits(features.indices[row], logits));
  });
  return predictions;
}

}  // namespace tacit
