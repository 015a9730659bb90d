// The cases of the ops that have no file of cases of their own, and the list of all cases.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/optimizer.h"
#include "tools/selftest/cases.h"

namespace tacit::selftest {
namespace {

constexpr Draw above_zero{.mean = 0.5, .positive = true};

void add_arithmetic(Cases& cases) {
  for (const Shape& shape : {Shape{3, 7}, Shape{67, 1031}}) {
    cases.push_back({"unary " + to_string(shape),
                     [=](Inputs& in) -> Tensors {
                       const Tensor x = in.real(shape), positive = in.real(shape, above_zero);
                       return {affine(x, -1.5, 0.25), exp(x), tanh(x), relu(x), log(positive), sqrt(positive)};
                     },
                     !mixed, is_large(shape)});
    cases.push_back({"binary, cast and fill " + to_string(shape),
                     [=](Inputs& in) -> Tensors {
                       const Tensor a = in.activation(shape), b = in.activation(shape, above_zero);
                       const Tensor narrowed = cast(in.real(shape), in.precision);
                       return {a + b,         a - b,       a * b,    a / b,
                               greater(a, b), equal(a, a), narrowed, full(in.graph, shape, -2.5, in.precision)};
                     },
                     mixed, is_large(shape)});
  }
  cases.push_back({"broadcasting", [](Inputs& in) -> Tensors {
                     const Tensor x = in.real({3, 5, 7});
                     return {x + in.real({7}), x * in.real({3, 1, 7}), in.real({5, 1}) - in.real({1, 7}),
                             x / in.real({}, above_zero)};
                   }});
  for (const Shape& shape : {Shape{3, 5, 7}, Shape{2, 1100, 3}, Shape{70, 3, 133}}) {
    cases.push_back({"reductions " + to_string(shape),
                     [=](Inputs& in) -> Tensors {
                       const Tensor x = in.real(shape, {.mean = 1});
                       return {sum(x, 0), mean(x, 1), sum(x, -1), mean(x), max(x, 1), max(x, 2), logsumexp(x, 1)};
                     },
                     !mixed, is_large(shape)});
  }
  for (const Shape& mnk : {Shape{5, 3, 7}, Shape{1, 9, 1}, Shape{64, 128, 72}}) {
    cases.push_back({"matmul " + to_string(mnk),
                     [m = mnk[0], n = mnk[1], k = mnk[2]](Inputs& in) -> Tensors {
                       const Tensor a = in.activation({m, k}), b = in.activation({k, n});
                       const Tensor a_t = in.activation({k, m}), b_t = in.activation({n, k});
                       return {matmul(a, b), matmul(a_t, b, {.a = true}), matmul(a, b_t, {.b = true}),
                               matmul(a_t, b_t, {true, true})};
                     },
                     mixed, is_large(mnk)});
  }
}

void add_rearranging(Cases& cases) {
  for (const Shape& shape : {Shape{5, 4, 3}, Shape{5, 40, 136}}) {
    cases.push_back(
        {"slice, concat and gather " + to_string(shape),
         [=](Inputs& in) -> Tensors {
           const Tensor x = in.activation(shape), y = in.real(shape), bytes = in.pixels(shape);
           const std::vector<int32_t> rows{4, 0, 4, 2, 4, 1, 0};
           return {slice(x, 0, 1, 3),     slice(y, 1, 0, 2),      slice(x, 2, 1, 2),    concat(x, slice(x, 1, 1, 1), 1),
                   concat(y, y, 0),       gather_rows(x, rows),   gather_rows(y, rows), gather_rows(bytes, rows),
                   slice(bytes, 2, 1, 1), concat(bytes, bytes, 2)};
         },
         mixed, is_large(shape)});
  }
}

Tensor views_by_plans(Inputs& in, const Tensor& pixels, const std::array<ViewPlan, 4>& plans, int64_t side) {
  Array bytes(DType::u8, {4, sizeof(ViewPlan)});
  std::memcpy(bytes.bytes.data(), plans.data(), sizeof plans);
  Tensor views = in.graph.make(DType::u8, {4, side, side, 3});
  in.graph.emit(op::RenderViews{4, side, side, pixels, in.given(bytes), views});
  return views;
}

void add_images(Cases& cases) {
  for (const int64_t side : {37, 48}) {
    cases.push_back({fmt::format("render views of {}", side),
                     [=](Inputs& in) -> Tensors {
                       return {rendered_views(in, in.pixels({4, 61, 61, 3}), side)};
                     },
                     !mixed, large});
  }
  // At these scales every sum is exact in fp32, so that all back ends round a half the same way.
  cases.push_back({"render views with Pillow's filters", [](Inputs& in) -> Tensors {
                     constexpr int32_t side = 37;
                     constexpr SourceAxis shrunk{89, 7, 2 * side}, enlarged{89, 11, side / 2.F};
                     std::array<ViewPlan, 4> plans{};
                     plans.fill({.row_bytes = 3 * 89, .x = shrunk, .y = enlarged, .filter = ResizeFilter::bicubic});
                     plans[0].filter = plans[1].filter = ResizeFilter::bilinear;
                     for (const int i : {1, 3}) std::swap(plans[i].x, plans[i].y);
                     return {views_by_plans(in, in.pixels({89, 89, 3}), plans, side)};
                   }});
  // Pixels are copied exactly, because solarising and equalising would magnify a difference in rounding.
  cases.push_back({"render views that are solarised, equalised and shifted", [](Inputs& in) -> Tensors {
                     constexpr int32_t side = 19;
                     constexpr SourceAxis whole{side, 0, side};
                     std::array<ViewPlan, 4> plans{};
                     plans.fill({.row_bytes = 3 * side, .x = whole, .y = whole});
                     plans[0].solarized_levels = plans[1].solarized_levels = 100;
                     plans[1].equalized = plans[2].equalized = 1;
                     plans[3].x.shift = 2;
                     return {views_by_plans(in, in.pixels({side, side, 3}), plans, side)};
                   }});
  for (const Shape& shape : {Shape{1, 1, 1, 3}, Shape{3, 37, 41, 3}}) {
    cases.push_back({"standardize " + to_string(shape),
                     [=](Inputs& in) -> Tensors {
                       return {standardize(in.pixels(shape), {{0.4, 0.5, 0.6}, {0.2, 0.25, 0.3}}, in.precision)};
                     },
                     mixed, is_large(shape)});
  }
  for (const auto& [shape, channels] : {std::pair{Shape{2, 5, 3, 13}, 13}, {{3, 37, 41, 1}, 3}, {{3, 37, 41, 2}, 2}}) {
    PixelStatistics statistics;
    for (int c = 0; c < channels; ++c) {
      statistics.mean.push_back(0.1 + 0.05 * c);
      statistics.deviation.push_back(0.4 - 0.02 * c);
    }
    cases.push_back(
        {"standardize bands " + to_string(shape),
         [=, shape = shape](Inputs& in) -> Tensors { return {standardize(in.fixed(shape), statistics, in.precision)}; },
         mixed, is_large(shape)});
  }
  struct ConvShape {
    Shape x;
    int filters, size, stride;
  };
  for (const ConvShape& conv : std::vector<ConvShape>{{{2, 5, 4, 3}, 5, 3, 1},
                                                      {{2, 7, 6, 5}, 3, 3, 2},
                                                      {{3, 5, 5, 6}, 7, 1, 2},
                                                      {{2, 1, 1, 8}, 8, 3, 1},
                                                      {{2, 17, 14, 3}, 16, 7, 2},
                                                      {{3, 9, 10, 3}, 16, 3, 1},
                                                      {{3, 9, 7, 16}, 16, 3, 1},
                                                      {{3, 8, 8, 16}, 32, 3, 2},
                                                      {{2, 7, 7, 64}, 48, 3, 1},
                                                      {{2, 6, 5, 19}, 38, 3, 1},
                                                      {{2, 7, 7, 40}, 64, 1, 1},
                                                      {{2, 8, 8, 32}, 64, 1, 2}}) {
    const Shape w{conv.filters, conv.size, conv.size, conv.x[3]};
    cases.push_back({fmt::format("conv {} by {}, stride {}", to_string(conv.x), to_string(w), conv.stride),
                     [=](Inputs& in) -> Tensors {
                       const Tensor x = in.activation(conv.x);
                       return {conv2d(x, in.activation(w, {.deviation = 0.2}), conv.stride)};
                     },
                     mixed, element_count(conv.x) * element_count(w) > 2000000});
  }
  for (const Shape& shape : {Shape{2, 5, 4, 3}, Shape{1, 1, 1, 8}, Shape{3, 12, 15, 24}, Shape{2, 9, 8, 70}}) {
    cases.push_back({"pooling " + to_string(shape),
                     [=](Inputs& in) -> Tensors {
                       const Tensor x = in.activation(shape, {.mean = -1});
                       return {max_pool(x, 3, 2), max_pool(x, 2, 1), max_pool(stop_gradient(x), 3, 2), mean_pool(x)};
                     },
                     mixed, is_large(shape)});
  }
}

struct NormCase {
  Shape shape;
  int groups;
  bool relu, residual;
  bool two_readers = false, frozen = false, running = true;
  Draw draw = {.mean = 0.5, .deviation = 2};
};

Tensors trace_batch_norm(const NormCase& c, Inputs& in) {
  const Shape channels{c.shape.back()};
  // Copying the input gives it a short life, which lets the op work in place.
  const Tensor leaf = in.activation(c.shape, c.draw), x = leaf + full(in.graph, c.shape, 0, in.precision);
  const BatchNormArgs args{.gamma = in.real(channels, {.mean = 1, .deviation = 0.7}),
                           .beta = in.real(channels),
                           .running_mean = c.running ? in.fixed(channels) : Tensor(),
                           .running_var = c.running ? in.fixed(channels, above_zero) : Tensor(),
                           .residual = c.residual ? in.activation(c.shape) : Tensor(),
                           .relu = c.relu,
                           .groups = c.groups,
                           .frozen = c.frozen,
                           .momentum = 0.3};
  Tensors results{batch_norm(x, args)};
  if (c.two_readers) results.push_back(results[0]);
  if (c.running) results.insert(results.end(), {args.running_mean, args.running_var});

  // The same layer without a gradient, as a key encoder runs it.
  results.push_back(batch_norm(stop_gradient(leaf + leaf), {.gamma = stop_gradient(args.gamma),
                                                            .beta = stop_gradient(args.beta),
                                                            .residual = stop_gradient(args.residual),
                                                            .relu = c.relu,
                                                            .groups = c.groups}));
  return results;
}

void add_batch_norm(Cases& cases) {
  const std::vector<NormCase> layers{
      {.shape = {4, 3, 2, 5}, .groups = 1, .relu = false, .residual = false},
      {.shape = {6, 3, 3, 3}, .groups = 3, .relu = true, .residual = false},
      {.shape = {4, 2, 3, 8}, .groups = 2, .relu = true, .residual = true},
      {.shape = {4, 3, 3, 19}, .groups = 2, .relu = true, .residual = true, .two_readers = true},
      {.shape = {4, 3, 3, 16}, .groups = 2, .relu = true, .residual = false, .two_readers = true, .running = false},
      {.shape = {10, 12}, .groups = 2, .relu = false, .residual = true},
      {.shape = {2, 3, 3, 24}, .groups = 1, .relu = true, .residual = true, .frozen = true},
      {.shape = {4, 29, 31, 16}, .groups = 2, .relu = true, .residual = false},
      {.shape = {6, 13, 11, 64}, .groups = 3, .relu = true, .residual = true, .two_readers = true},
      {.shape = {4, 9, 7, 77}, .groups = 2, .relu = true, .residual = true},
      {.shape = {4, 3, 2, 2056}, .groups = 2, .relu = true, .residual = false},
  };
  for (const NormCase& c : layers) {
    cases.push_back(
        {fmt::format("batch norm {} in {}{}{}{}{}", to_string(c.shape), c.groups, c.relu ? ", relu" : "",
                     c.residual ? ", residual" : "", c.two_readers ? ", read twice" : "", c.frozen ? ", frozen" : ""),
         [=](Inputs& in) { return trace_batch_norm(c, in); }, mixed, is_large(c.shape)});
  }
  // Only a variance as small as epsilon shows that. Finite differences would be too coarse for it.
  cases.push_back(
      {"batch norm of an almost constant input",
       [](Inputs& in) {
         return trace_batch_norm(
             {.shape = {4, 3, 3, 8}, .groups = 2, .relu = false, .residual = false, .draw = {.deviation = 0.003}}, in);
       },
       mixed, large});
  // Sums of squares would cancel here. 16-bit types cannot hold such an input, so it is always fp32.
  cases.push_back({"batch norm moments far from zero", [](Inputs& in) -> Tensors {
                     const Tensor x = in.fixed({2, 700, 16}, {.mean = 1000});
                     const Tensor moments = in.graph.make(DType::f32, {2, 2, 16});
                     in.graph.emit(op::BatchNormMoments{{2, 700, 16}, x, moments});
                     return {slice(moments, 1, 0, 1), slice(moments, 1, 1, 1)};
                   }});
  // A middle rank's view: its two segments are entries 2 and 3 of a table with three to a group.
  cases.push_back({"batch norm in groups that span ranks",
                   [](Inputs& in) -> Tensors {
                     const op::Segments segments{.count = 2, .rows = 21, .channels = 24, .first = 2, .per_group = 3};
                     const Shape shape{2, 21, 24}, table{6, 2, 24}, channels{24};
                     const Tensor x = in.fixed(shape, {}, in.precision), gamma = in.fixed(channels);
                     const Tensor mean = in.fixed(channels), variance = in.fixed(channels, above_zero);
                     const Tensor y = x.like(), saved = in.graph.make(DType::f32, {2, 2, 24});
                     in.graph.emit(op::BatchNorm{segments,
                                                 1e-5,
                                                 0.3,
                                                 false,
                                                 x,
                                                 in.fixed(table, above_zero),
                                                 gamma,
                                                 in.fixed(channels),
                                                 {},
                                                 mean,
                                                 variance,
                                                 y,
                                                 {},
                                                 saved});
                     const Tensor dx = x.like(), dgamma = gamma.like(), dbeta = gamma.like();
                     in.graph.emit(op::BatchNormGrad{segments,
                                                     false,
                                                     in.fixed(shape, {}, in.precision),
                                                     x,
                                                     saved,
                                                     {},
                                                     gamma,
                                                     in.fixed(table, {.deviation = 10}),
                                                     dx,
                                                     dgamma,
                                                     dbeta});
                     return {y, saved, mean, variance, dx, dgamma, dbeta};
                   },
                   mixed});
}

void add_biases(Cases& cases) {
  for (const Shape& shape :
       {Shape{2, 3, 3, 5}, Shape{7, 24}, Shape{5, 1}, Shape{3, 29, 31, 16}, Shape{9, 67, 77}, Shape{70, 520}}) {
    cases.push_back({"bias " + to_string(shape),
                     [=](Inputs& in) -> Tensors {
                       const Tensor x = in.activation(shape), residual = in.activation(shape);
                       const Tensor bias = in.real({shape.back()});
                       // The copy has a short life, which lets the op work in place.
                       const Tensor copy = x + full(in.graph, shape, 0, in.precision);
                       return {add_bias(x, bias), add_bias(copy, bias, {residual, Activation::relu})};
                     },
                     mixed, is_large(shape)});
  }
}

void add_contrastive(Cases& cases) {
  for (const Shape& shape : {Shape{3, 5}, Shape{9, 128}, Shape{37, 2051}}) {
    cases.push_back(
        {"l2 normalize " + to_string(shape),
         [=](Inputs& in) -> Tensors {
           return {l2_normalize(in.real(shape)), l2_normalize(in.fixed(shape)), l2_normalize(full(in.graph, shape, 0))};
         },
         !mixed, is_large(shape)});
  }
  struct Contrast {
    int64_t rows, width, keys;
    double temperature;
  };
  for (const Contrast& c : std::vector<Contrast>{{3, 5, 7, 0.5},
                                                 {1, 128, 1, 0.2},
                                                 {5, 128, 70, 0.07},
                                                 {19, 40, 333, 0.1},
                                                 {70, 128, 1100, 0.2},
                                                 {6, 256, 90, 0.2}}) {
    cases.push_back({fmt::format("InfoNCE {} x {} against {}", c.rows, c.width, c.keys),
                     [=](Inputs& in) -> Tensors {
                       const Tensor query = in.real({c.rows, c.width}, unit_rows);
                       // Keys alternate between the query's direction and its opposite, so no rounding
                       // can change which rows are correct.
                       std::vector<double> signs(c.rows);
                       for (int64_t row = 0; row < c.rows; ++row) signs[row] = row % 2 == 0 ? -1 : 1;
                       const Array near = in.arrays.back();
                       const Tensor key = l2_normalize(in.given(near, DType::f32) *
                                                           in.given(Array::of({c.rows, 1}, signs), DType::f32) +
                                                       0.6 * in.fixed({c.rows, c.width}, unit_rows));
                       const Tensor queue = in.fixed({c.keys, c.width}, unit_rows, in.precision);
                       const auto [loss, correct] = info_nce(query, key, queue, c.temperature);
                       return {loss, correct};
                     },
                     mixed, c.rows* c.keys > 1000});
  }
}

// Classes have unequal sizes and no order. With more than two, the last has no support.
std::vector<int32_t> ragged_labels(int64_t supports, int64_t classes) {
  const int64_t used = classes > 2 ? classes - 1 : classes;
  std::vector<int32_t> labels(supports);
  for (int64_t j = 0; j < supports; ++j) labels[j] = static_cast<int32_t>(j % 3 == 1 ? 0 : j * 11 % used);
  return labels;
}

void add_soft_labels(Cases& cases) {
  // Rows, supports, classes and width. The classes give every size of team on a GPU, from a warp to one lane.
  for (const Shape& size :
       {Shape{2, 4, 2, 3}, Shape{5, 13, 4, 7}, Shape{9, 280, 10, 16}, Shape{3, 2101, 300, 5}, Shape{35, 1003, 70, 6}}) {
    const int64_t rows = size[0], supports = size[1], classes = size[2], width = size[3];
    cases.push_back({fmt::format("soft assignment of {} to {} in {} classes", rows, supports, classes),
                     [=](Inputs& in) -> Tensors {
                       const Tensor queries = in.real({rows, width}), all = in.real({supports, width});
                       const std::vector<int32_t> labels = ragged_labels(supports, classes);
                       const int64_t first = supports - rows;
                       return {soft_assign(queries, all, {labels, classes, 0.2, 0.1}),
                               soft_assign(slice(all, 0, first, rows), all, {labels, classes, 0.3, 0, first}),
                               soft_assign(stop_gradient(queries), stop_gradient(all), {labels, classes, 0.1})};
                     },
                     !mixed, rows * supports > 4000});
  }
  for (const Shape& shape : {Shape{3, 2}, Shape{11, 10}, Shape{107, 333}}) {
    cases.push_back({"soft losses " + to_string(shape),
                     [=](Inputs& in) -> Tensors {
                       const Tensor p = in.real(shape, {.mean = 0.05, .deviation = 0.2, .positive = true});
                       return {sharpen(p, 0.25), sharpen(p, 3),
                               probability_cross_entropy(p, in.fixed(shape, above_zero)), me_max(p),
                               me_max(p, in.fixed({shape[1]}, above_zero))};
                     },
                     !mixed, is_large(shape)});
  }
  // All cosines are negative in the last row, and most weights underflow in all. Finite differences cannot see these.
  cases.push_back({"soft losses where probabilities underflow",
                   [](Inputs& in) -> Tensors {
                     const Tensor nudge = in.real({2}, {.deviation = 1e-3});
                     const Tensor queries = matrix(in, 3, {1, 0.1, 0.1, 1, -1, -1.1}) + nudge;
                     const Tensor supports = matrix(in, 4, {1, 0, 1, 0.2, 0, 1, 0.2, 1});
                     const Tensor p = soft_assign(queries, supports, {{0, 1, 2, 3}, 5, 0.004});
                     const Tensor targets = matrix(in, 3, {0.5, 0, 0.5, 0, 0, 0, 0, 1, 0, 0, 0, 0.5, 0, 0, 0.5});
                     return {p, sharpen(p, 0.25), probability_cross_entropy(p, targets), me_max(sharpen(p, 0.25)),
                             soft_assign(supports, supports, {{0, 1, 2, 3}, 5, 1e-4, 0, 0})};
                   },
                   !mixed, large});
}

// The first two spans have zero weights and a zero gradient, which LARS must leave unscaled. With `enabled` come the
// other optional operands: a gradient scale, a scheduled decay, a late rate and a moving average.
Tensors trace_optimizer(Inputs& in, const OptimizerOptions& options, const std::vector<int64_t>& counts, bool lars,
                        const Tensor& enabled) {
  FlatStep step{.spans = {{8, {1, 0.2, lars}}, {8, {1, 0.2, lars}}}, .scheduled = {in.number(0.5)}, .enabled = enabled};
  int64_t total = 16;
  for (size_t i = 0; i < counts.size(); ++i) {
    step.spans.push_back(
        {counts[i], {i % 4 == 3 ? 0 : 1 + 0.5 * (i % 4), 0.1 * ((i + 1) % 3), lars && i % 3 != 1, i == 1}});
    total += counts[i];
  }
  const auto zero_from = [&](int64_t begin) {
    const Tensor drawn = in.fixed({total});
    std::ranges::fill_n(in.arrays.back().bytes.begin() + begin * 8, 8 * sizeof(double), std::byte{0});
    return drawn;
  };
  step.w = zero_from(0);
  step.gradient = zero_from(8);
  step.velocity = in.fixed({total});
  const auto copy = [&] { return in.precision == DType::f32 ? Tensor() : in.fixed({total}, {}, in.precision); };
  step.w_copy = copy();
  if (enabled) {
    step.gradient_scale = in.number(0.25);
    step.scheduled.decay = in.number(1.5);
    step.scheduled.ema_rate = in.number(0.375);
    step.scheduled.late_rate = in.number(0.5);
    step.ema = in.fixed({total});
    step.ema_copy = copy();
  }
  if (op::Optimize::is_adam(options.kind)) {
    step.second_moment = in.fixed({total}, {.deviation = 0.01, .positive = true});
    step.steps = in.number(2);
  }
  const Update update = apply_gradient(step, options);
  Tensors results{step.w,      step.velocity,       slice(step.w, 0, 0, 16), step.second_moment, step.steps,
                  step.w_copy, update.weight_decay, update.trust_mean,       update.trust_min,   update.trust_max,
                  step.ema,    step.ema_copy};
  std::erase_if(results, [](const Tensor& tensor) { return !tensor; });
  return results;
}

void add_optimizers(Cases& cases) {
  using enum OptimizerOptions::Kind;
  const std::vector<int64_t> few{24, 8, 2056, 128}, many(37, 40), long_ones{8200, 8, 33 * 8192 + 8};
  const auto add = [&](const std::string& name, const OptimizerOptions& options, const std::vector<int64_t>& counts,
                       bool lars, std::optional<double> enabled, bool with_copy = mixed) {
    cases.push_back({"optimizer: " + name,
                     [=](Inputs& in) {
                       return trace_optimizer(in, options, counts, lars, enabled ? in.number(*enabled) : Tensor());
                     },
                     with_copy});
  };
  add("SGD", {.kind = sgd}, few, false, {});
  add("Nesterov LARS", {.kind = sgd, .nesterov = true, .trust = 0.3}, many, true, 1);
  add("LARS with the rate inside", {.kind = sgd_rate_inside, .trust = 0.3}, long_ones, true, 1, !mixed);
  add("Nesterov with the rate inside", {.kind = sgd_rate_inside, .nesterov = true}, few, false, 1);
  add("Adam", {.kind = adam, .momentum = 0.5, .epsilon = 0.01}, few, false, 1);
  add("AdamW", {.kind = adamw, .momentum = 0.5, .second_momentum = 0.75, .epsilon = 0.1}, few, false, 1);
  add("SGD, clipped", {.kind = sgd, .clip_norm = 2}, many, false, 1);
  add("SGD, too short to clip", {.kind = sgd, .clip_norm = 1000}, few, false, {});
  add("AdamW, each tensor clipped", {.kind = adamw, .epsilon = 0.1, .clip_norm = 2, .clip_each = true}, few, false, 1);
  add("LARS, each tensor clipped", {.trust = 0.3, .clip_norm = 6, .clip_each = true}, many, true, {});
  add("Adam switched off", {.kind = adam}, few, true, 0);
}

void add_updates(Cases& cases) {
  for (const int64_t count : {int64_t{13}, int64_t{70001}}) {
    cases.push_back({fmt::format("all finite {}", count), [=](Inputs& in) -> Tensors {
                       const auto ending_in = [&](double last) {
                         return all_finite(concat(in.fixed({count - 1}), in.number(last).reshaped({1}), 0));
                       };
                       return {ending_in(3e38), ending_in(INFINITY), ending_in(-INFINITY), ending_in(NAN)};
                     }});
  }
  cases.push_back({"assign",
                   [](Inputs& in) -> Tensors {
                     const Tensor always = in.fixed({1037}, {}, in.precision), on = in.fixed({5}), off = in.fixed({5});
                     assign(always, in.fixed({1037}, {}, in.precision));
                     assign(on, in.fixed({5}), in.number(1));
                     assign(off, in.fixed({5}), in.number(0));
                     return {always, on, off};
                   },
                   mixed});
  struct Push {
    int64_t rows, width, capacity;
    int32_t position;
  };
  for (const Push& c : std::vector<Push>{{3, 5, 10, 2}, {4, 128, 10, 8}, {7, 3, 7, 6}, {300, 128, 1000, 750}}) {
    cases.push_back({fmt::format("queue push {} rows at {} of {}", c.rows, c.position, c.capacity),
                     [=](Inputs& in) -> Tensors {
                       const Tensor queue = in.fixed({c.capacity, c.width}, {}, in.precision);
                       const Tensor position = in.given(Array::of<int32_t>({1}, {c.position}));
                       queue_push(queue, position, in.fixed({c.rows, c.width}));
                       queue_push(queue, position, in.fixed({c.rows, c.width}), in.number(0));
                       queue_push(queue, position, in.fixed({1, c.width}), in.number(1));
                       return {queue, position};
                     },
                     mixed});
  }
}

// A diverged run must show: no op may turn a NaN into a number.
void add_nan_cases(Cases& cases) {
  cases.push_back({"NaN passes through relu, batch norm and maxima",
                   [](Inputs& in) -> Tensors {
                     std::vector<double> values(4 * 4 * 8, 1);
                     values[(1 * 4 + 2) * 8 + 3] = NAN;
                     const Tensor x = in.given(Array::of({1, 4, 4, 8}, values), in.precision);
                     const Tensor normalized =
                         batch_norm(in.fixed(x.shape(), {}, in.precision),
                                    {.gamma = in.fixed({8}), .beta = in.fixed({8}), .residual = x, .relu = true});
                     return {relu(cast(x, DType::f32)), normalized, max_pool(x, 3, 2), max(cast(x, DType::f32), 2),
                             add_bias(x, in.fixed({8}), {.activation = Activation::relu})};
                   },
                   mixed});
  cases.push_back({"soft losses pass a NaN on", [](Inputs& in) -> Tensors {
                     const Tensor x = in.given(Array::of<double>({2, 3}, {0.2, NAN, 0.1, 0.5, 0.2, 0.3}), DType::f32);
                     return {soft_assign(x, in.fixed({4, 3}), {{0, 1, 0, 1}, 2, 0.1}), sharpen(x, 0.25),
                             probability_cross_entropy(x, full(in.graph, x.shape(), 0)), me_max(x)};
                   }});
}

}  // namespace

Tensor rendered_views(Inputs& in, const Tensor& sources, int64_t side) {
  using enum ColorStep::Kind;
  const int64_t rows = sources.size(0);
  const auto source_side = static_cast<int32_t>(sources.size(1));
  const SourceAxis axis{source_side, 0.37F, static_cast<float>(source_side) - 1.13F};
  Array plans(DType::u8, {rows, sizeof(ViewPlan)});
  for (int64_t row = 0; row < rows; ++row) {
    const int odd = static_cast<int>(row % 2);
    const ViewPlan plan{
        .offset = row * sources.count() / rows,
        .row_bytes = 3 * source_side,
        .x = axis,
        .y = axis,
        .mirrored = odd,
        .color_steps = 4 + odd,
        .blur_sigma = odd != 0 ? 0 : 1.5F,
        .color = {{{hue, 0.07F}, {brightness, 1.23F}, {contrast, 0.81F}, {saturation, 1.17F}, {saturation, 0}}}};
    std::memcpy(&plans.bytes[row * sizeof plan], &plan, sizeof plan);
  }
  Tensor views = in.graph.make(DType::u8, {rows, side, side, 3});
  in.graph.emit(op::RenderViews{rows, side, side, sources, in.given(plans), views});
  return views;
}

std::vector<Case> op_cases() {
  Cases cases;
  for (const auto add : {add_arithmetic, add_rearranging, add_images, add_batch_norm, add_biases, add_contrastive,
                         add_soft_labels, add_dino_cases, add_identity_cases, add_dense_cases, add_neighbour_cases,
                         add_fusion_cases, add_transformer_cases, add_optimizers, add_updates, add_nan_cases}) {
    add(cases);
  }
  return cases;
}

}  // namespace tacit::selftest
