// The functions that models and losses are written in. Each checks its shapes, records its op and
// carries its gradient. Images are NHWC. Tensors are fp32 unless a comment says otherwise.
#pragma once

#include <array>
#include <optional>

#include "engine/graph.h"
#include "engine/shard.h"

namespace tacit {

// ---- Arithmetic. Axes of size 1, and missing leading axes, are broadcast. ----

Tensor full(Graph& graph, Shape shape, double value, DType dtype = DType::f32);
Tensor cast(const Tensor& x, DType dtype);
inline Tensor stop_gradient(const Tensor& x) { return x.with_gradient(false); }

// Between tensors of one shape, these take any floating type.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
// 1 or 0, without a gradient.
Tensor greater(const Tensor& a, const Tensor& b);
Tensor equal(const Tensor& a, const Tensor& b);

// scale * x + shift
Tensor affine(const Tensor& x, double scale, double shift);
inline Tensor operator-(const Tensor& x) { return affine(x, -1, 0); }
inline Tensor operator+(const Tensor& x, double number) { return affine(x, 1, number); }
inline Tensor operator-(const Tensor& x, double number) { return affine(x, 1, -number); }
inline Tensor operator-(double number, const Tensor& x) { return affine(x, -1, number); }
inline Tensor operator*(const Tensor& x, double number) { return affine(x, number, 0); }
inline Tensor operator*(double number, const Tensor& x) { return affine(x, number, 0); }
inline Tensor operator/(const Tensor& x, double number) { return affine(x, 1 / number, 0); }

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor relu(const Tensor& x);

// Matrices of one floating type; the product is fp32.
struct Transpose {
  bool a = false, b = false;
};
Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose = {});
// [m, k], [n, k] -> [m, n], for searches: in true fp32 at every precision, and without a gradient.
Tensor dot_products(const Tensor& a, const Tensor& b);

// ---- Reductions. With an axis they keep it, at size 1; without one they give a scalar. ----

Tensor sum(const Tensor& x, int axis);
Tensor sum(const Tensor& x);
Tensor mean(const Tensor& x, int axis);
Tensor mean(const Tensor& x);
Tensor max(const Tensor& x, int axis);
Tensor logsumexp(const Tensor& x, int axis);
Tensor broadcast_to(const Tensor& x, const Shape& shape);

// ---- Rearranging, for any type ----

Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t count);
Tensor concat(const Tensor& a, const Tensor& b, int axis);
// y[i] = x[index[i]]. An index tensor is i32, and is trusted to be in range.
Tensor gather_rows(const Tensor& x, const Tensor& index);
Tensor gather_rows(const Tensor& x, const std::vector<int32_t>& index);

// ---- Networks. Activations and filters have any one floating type. ----

// Of levels from 0 to 1, for each channel of a network's input.
struct PixelStatistics {
  std::vector<double> mean, deviation;
};
// (level - mean) / deviation, of 8-bit RGB or of fp32 levels [..., bands]. A single band fills every channel.
Tensor standardize(const Tensor& pixels, const PixelStatistics& statistics, DType dtype);

enum class Padding : uint8_t {
  even,  // size / 2 on every side, as in PyTorch's networks.
  same,  // TensorFlow's: the least that gives ceil(side / stride) outputs, with its odd pixel at the bottom or right.
  none,  // Pixels that fill no whole window are left out.
};
// `filters` is [out, size, size, in].
Tensor conv2d(const Tensor& x, const Tensor& filters, int stride, Padding padding = Padding::even);
// Pads evenly.
Tensor max_pool(const Tensor& x, int size, int stride);
// [N, H, W, C] -> fp32 [N, C]
Tensor mean_pool(const Tensor& x);

using op::Activation;
struct BiasArgs {
  Tensor residual;  // Optional: added before the activation.
  Activation activation = Activation::none;
};
// activation(x + bias + residual), with one fp32 bias for each channel of the last axis.
Tensor add_bias(const Tensor& x, const Tensor& bias, const BiasArgs& args = {});

struct PreluArgs {
  Tensor bias;      // Optional: added before the rectifier.
  Tensor residual;  // Optional: added after it.
};
// Multiplies what is not positive by its channel's slope. Slopes and bias are fp32 [C].
Tensor prelu(const Tensor& x, const Tensor& slopes, const PreluArgs& args = {});

struct BatchNormArgs {
  Tensor gamma, beta;
  Tensor running_mean, running_var;  // Optional unless frozen.
  Tensor residual;                   // Optional: added before the ReLU.
  bool relu = false;
  int groups = 1;       // Contiguous parts of the batch of all ranks, each with its own statistics.
  bool frozen = false;  // Normalise by the running statistics, and leave them alone.
  double momentum = 0.1, epsilon = 1e-5;
};
// Over all axes but the last. The running statistics take in this rank's share of the groups, so
// their mean over ranks is the update by all groups.
Tensor batch_norm(const Tensor& x, const BatchNormArgs& args);

struct InstanceNormArgs {
  Tensor residual;  // Optional: added before the ReLU.
  bool relu = false;
};
// Standardises each channel of each image, with no scale or offset.
Tensor instance_norm(const Tensor& x, const InstanceNormArgs& args = {});

// Repeats each pixel of `x` 2 x 2, and appends the channels of `skip`, which has that size.
Tensor upsample_concat(const Tensor& x, const Tensor& skip);

// ---- Transformers. The residual stream is fp32, and its branches have any one floating type. ----

// [..., in], [out, in] -> [..., out], all of one type.
Tensor project(const Tensor& x, const Tensor& weight);

// Over the last axis of fp32 `x`, with an fp32 gamma and beta. The result has the type `dtype`.
Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon, DType dtype = DType::f32);

// Each is optional, and fp32.
struct BranchArgs {
  Tensor bias;   // [C]
  Tensor scale;  // [C]: LayerScale.
  Tensor keep;   // [N], without a gradient: see `drop_path`.
};
// x + keep * scale * (branch + bias), for [N, ..., C].
Tensor add_branch(const Tensor& x, const Tensor& branch, const BranchArgs& args = {});
// Stochastic depth (Huang et al. 2016): 0 where a draw from [0, 1) is below the rate, and otherwise 1 / (1 - rate).
Tensor drop_path(const Tensor& draws, double rate);

// Of x + bias, where the fp32 bias is optional. SwiGLU halves the last axis.
Tensor gelu(const Tensor& x, const Tensor& bias = {});
Tensor swiglu(const Tensor& x, const Tensor& bias = {});

// [N, tokens, 3 * D] -> [N, queries, D]: what the first `queries` tokens gather from all. The last axis holds q, k and
// v in turn, each head by head.
Tensor attention(const Tensor& qkv, int64_t heads, int64_t queries);

// ---- Contrastive learning ----

// Scales each vector along the last axis to length 1.
Tensor l2_normalize(const Tensor& x);

// For each row of `query`: the cross-entropy of telling its own key from those in `queue`, and
// whether it came first. Only `query` has a gradient. `queue` has any floating type.
struct InfoNceResult {
  Tensor loss, correct;  // [rows]
};
InfoNceResult info_nce(const Tensor& query, const Tensor& key, const Tensor& queue, double temperature);

// ---- Soft nearest neighbours. Rows of probabilities are [rows, classes], and may hold zeros. ----

// softmax(cosine(query, supports) / temperature) Y, where row j of Y is the smoothed label of support j.
// Queries are [rows, D] and supports [S, D], of any length. Both have a gradient.
struct SoftAssignArgs {
  std::vector<int32_t> labels;  // [S], each in [0, classes)
  int64_t classes;
  double temperature;
  double smoothing = 0;  // Y holds smoothing / classes, and 1 - smoothing more in the label's column.
  // If given, query i is support `first_own + i`, which its softmax leaves out.
  std::optional<int64_t> first_own;
};
Tensor soft_assign(const Tensor& queries, const Tensor& supports, const SoftAssignArgs& args);

// p^(1 / temperature), scaled so that each row sums to 1.
Tensor sharpen(const Tensor& p, double temperature);

// [rows]: -sum(targets * ln p). Only `p` has a gradient.
Tensor probability_cross_entropy(const Tensor& p, const Tensor& targets);

// A scalar: sum(m * ln(m / prior)), where m is the mean row of `p` over all ranks. `prior` is [classes]
// and positive; without it this is minus m's entropy. All ranks must give the result one weight in their losses.
Tensor me_max(const Tensor& p, const Tensor& prior = {});

// ---- Self-distillation ----

// DINO's loss (kernels/ops/dino.h), between a student's logits [views, N, K] and a teacher's of the first two views.
// Only the student's have a gradient.
struct DinoArgs {
  Tensor centre;               // [K]
  Tensor teacher_temperature;  // A scalar.
  double student_temperature;
};
struct DinoRows {
  Tensor loss;     // [views, N]: the sum of the view's cross-entropies with the teacher's other views
  Tensor targets;  // [2, N, K]: the teacher's probabilities
};
DinoRows dino_cross_entropy(const Tensor& student, const Tensor& teacher, const DinoArgs& args);

// ---- Labelled embeddings. Rows are this rank's, [N, D], and their labels i32 [N]. ----

// [N, 1]: each row's length, with a finite gradient at 0.
Tensor row_norms(const Tensor& x);

// A row for each class: [classes, D], or this rank's run of that. A run's gradient is that of all ranks' losses.
struct ClassTable {
  Tensor rows;
  Shard shard;
};

// Cross-entropy over the products of each row with the class centres, under a margin (kernels/ops/margin.h). Neither
// side is normalised here. Both have a gradient.
struct MarginArgs {
  op::Margin margin;
  Tensor lambda;                 // A scalar, for a multiple only.
  DType precision = DType::f32;  // Of the products' factors.
};
struct MarginResult {
  Tensor loss;         // [N]
  Tensor correct;      // [N]: 1 where the row's own class has the largest product, else 0
  Tensor own_product;  // [N], without a gradient
};
MarginResult margin_softmax(const Tensor& x, const ClassTable& centres, const Tensor& labels, const MarginArgs& args);

// Each label's row of a table that has no gradient.
Tensor look_up_rows(const ClassTable& table, const Tensor& labels);
// Adds the rows of all ranks to their labels' rows of a table in the state, unless `enabled` holds 0.
void add_to_rows(const ClassTable& table, const Tensor& labels, const Tensor& x, const Tensor& enabled = {});

// Each is [N]. The distances are sqrt(|a - b|^2 + 1e-12), or 0 where no rank has such a row.
struct HardestDistances {
  Tensor positive;      // To the farthest other row with the same label.
  Tensor negative;      // To the nearest row with another label.
  Tensor has_negative;  // 1 or 0
};
HardestDistances hardest_distances(const Tensor& x, const Tensor& labels);

// ---- A feature for every pixel ----

// Maps [N, H, W, C] at points [N, P, 2], as (x, y) in pixels -> [N, P, C]. Points are clamped to the map, and have no
// gradient.
Tensor bilinear(const Tensor& maps, const Tensor& points);

// The terms of kernels/ops/dense.h, between features [N, P, C] and centres [N, 4, C] that lie `geodesics` [N, P, 4]
// apart.
struct GeodesicTotals {
  Tensor sum, count;  // [N]
};
GeodesicTotals dense_geodesic(const Tensor& features, const Tensor& centres, const Tensor& geodesics);

// ---- Across ranks. Gradients are those of the sum of all ranks' losses. ----

Tensor sum_over_ranks(const Tensor& x);
// Joins the ranks' tensors along the first axis.
Tensor all_gather(const Tensor& x);
// This rank's rows of a tensor that covers all ranks.
Tensor local_rows(const Tensor& x);
// With the ranks' rows numbered in turn, row p of the result is row order[p]. Any type.
Tensor permute_global_rows(const Tensor& x, const std::vector<int32_t>& order);
std::vector<int32_t> inverse_permutation(const std::vector<int32_t>& order);

// ---- State. Updates happen in the order traced, and not at all while `enabled` holds 0. ----

void assign(const Tensor& target, const Tensor& x, const Tensor& enabled = {});
// Writes `keys` into `queue` from row `position` on, wrapping round, and advances `position`.
void queue_push(const Tensor& queue, const Tensor& position, const Tensor& keys, const Tensor& enabled = {});
// A scalar: 1 if nothing is infinite or NaN.
Tensor all_finite(const Tensor& x);

}  // namespace tacit
