// Every op as plain data: sizes, constants and operands. The same struct is a node of the graph
// and the argument of its kernel on each back end, so the comments here are the kernels' contract.
//
// "float" is fp32, bf16 or fp16, the same for all of an op's float operands unless it says
// otherwise. Arithmetic and sums are fp32 at least, in an order that never varies between runs.
// `operands()` lists the tensor fields. `in_place()` names an output, then an input whose memory it
// may be given.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>

#include "kernels/operand.h"

namespace tacit::op {

// ---- Plain ops, from which new losses are written ----

struct Fill {
  int64_t count;
  double value;
  Out y;  // float [count]
  auto operands() { return std::tie(y); }
};

struct Cast {
  int64_t count;
  In x;   // any float [count]
  Out y;  // any float [count], rounded to nearest even
  auto operands() { return std::tie(x, y); }
};

struct Unary {
  enum class Kind : uint8_t { affine, exp, log, sqrt, tanh, relu };  // relu keeps a NaN.
  Kind kind;
  int64_t count;
  double scale = 1, shift = 0;  // affine: scale * x + shift
  In x;                         // fp32 [count]
  Out y;
  auto operands() { return std::tie(x, y); }
};

struct Binary {
  enum class Kind : uint8_t { add, subtract, multiply, divide, greater, equal };  // Tests give 1 or 0.
  Kind kind;
  int64_t count;
  In a, b;  // float [count]
  Out y;
  auto operands() { return std::tie(a, b, y); }
  auto in_place() { return std::tie(y, a); }
};

struct Reduce {
  enum class Kind : uint8_t { sum, max };  // max keeps a NaN.
  Kind kind;
  int64_t outer, length, inner;
  In x;   // fp32 [outer, length, inner]
  Out y;  // fp32 [outer, inner]
  auto operands() { return std::tie(x, y); }
};

struct Broadcast {
  int64_t outer, length, inner;
  In x;   // fp32 [outer, inner]
  Out y;  // fp32 [outer, length, inner]
  auto operands() { return std::tie(x, y); }
};

// y = x[:, begin : begin + count]
struct Slice {
  int64_t rows, width, begin, count;
  In x;   // any type [rows, width]
  Out y;  // [rows, count]
  auto operands() { return std::tie(x, y); }
};

struct Concat {
  int64_t rows, a_width, b_width;
  In a, b;  // any type [rows, a_width] and [rows, b_width]
  Out y;    // [rows, a_width + b_width]
  auto operands() { return std::tie(a, b, y); }
};

// y[i] = x[index[i]]
struct GatherRows {
  int64_t rows, width;
  In x;      // any type [any, width]
  In index;  // i32 [rows]
  Out y;     // [rows, width]
  auto operands() { return std::tie(x, index, y); }
};

// y[j] = the sum of the x[i] with index[i] = j, or zeros where there is none.
struct ScatterAddRows {
  int64_t rows, width, y_rows;
  In x;      // fp32 [rows, width]
  In index;  // i32 [rows]
  Out y;     // fp32 [y_rows, width]
  auto operands() { return std::tie(x, index, y); }
};

// y = a b
struct Matmul {
  int64_t m, n, k;
  bool transpose_a, transpose_b;
  In a;                // float [m, k], or [k, m] if transposed
  In b;                // float [k, n], or [n, k] if transposed
  Out y;               // fp32 [m, n]
  bool exact = false;  // Whether fp32 factors keep all their digits even under --precision tf32.
  auto operands() { return std::tie(a, b, y); }
};

// ---- Layers ----

// y = pixel * scale[channel] + shift[channel]
struct Standardize {
  int64_t pixels;
  std::array<double, 3> scale, shift;
  In x;   // u8 [pixels, 3]
  Out y;  // float [pixels, 3]
  auto operands() { return std::tie(x, y); }
};

// A square window that slides over a batch of NHWC images.
struct Window {
  int64_t batch, height, width, channels;  // Of the input.
  int64_t size, stride, pad;               // `pad` rows on top, and as many columns on the left.
  int64_t out_height, out_width;           // These imply the padding at the bottom and right.
  bool operator==(const Window&) const = default;
};

// Cross-correlation, with zeros as padding.
struct Conv {
  Window window;
  int64_t filters;
  In x;   // float [batch, height, width, channels]
  In w;   // float [filters, size, size, channels]
  Out y;  // float [batch, out_height, out_width, filters]
  auto operands() { return std::tie(x, w, y); }
};

struct ConvDataGrad {
  Window window;
  int64_t filters;
  In dy, w;
  Out dx;
  auto operands() { return std::tie(dy, w, dx); }
};

struct ConvWeightGrad {
  Window window;
  int64_t filters;
  In dy, x;
  Out dw;  // fp32, or on a GPU as dy
  auto operands() { return std::tie(dy, x, dw); }
};

// Padding never wins, the first of equal values does, and a NaN beats any number.
struct MaxPool {
  Window window;
  In x;                // float [batch, height, width, channels]
  Out y;               // float [batch, out_height, out_width, channels]
  OptionalOut winner;  // u8, shaped as y: row * size + column within the window
  auto operands() { return std::tie(x, y, winner); }
};

struct MaxPoolGrad {
  Window window;
  In dy, winner;
  Out dx;
  auto operands() { return std::tie(dy, winner, dx); }
};

struct MeanPool {
  int64_t batch, pixels, channels;
  In x;   // float [batch, pixels, channels]
  Out y;  // fp32 [batch, channels]
  auto operands() { return std::tie(x, y); }
};

struct MeanPoolGrad {
  int64_t batch, pixels, channels;
  In dy;   // fp32 [batch, channels]
  Out dx;  // float [batch, pixels, channels]
  auto operands() { return std::tie(dy, dx); }
};

// Batch norm's view of its input: [count, rows, channels], where a row is a pixel. A segment is a run
// of images that lies in one group and on one rank. Where groups span ranks, the per-segment
// summaries are gathered from all ranks: local segment s is then entry `first + s` of that table.
// A group is `per_group` entries in a row, starting at a multiple of `per_group`.
struct Segments {
  int64_t count, rows, channels;
  int64_t first = 0, per_group = 1;
  bool operator==(const Segments&) const = default;
};

// Must stay accurate when |mean| is a thousand times the deviation.
struct BatchNormMoments {
  Segments segments;
  In x;         // float [count, rows, channels]
  Out moments;  // fp32 [count, 2, channels]: each segment's mean and biased variance
  auto operands() { return std::tie(x, moments); }
};

// y = relu(gamma * (x - mean) / sqrt(variance + epsilon) + beta + residual), with the mean and
// variance of the segment's group. ReLU keeps a NaN. The running values move by `momentum` towards
// the mean, over local segments, of their group's mean and unbiased variance: n / max(n - 1, 1)
// times the biased one, with n the rows that the group's moments are of.
struct BatchNorm {
  Segments segments;
  double epsilon, momentum;
  bool relu;
  In x;
  In moments;                       // fp32 [table, 2, channels]
  In gamma, beta;                   // fp32 [channels]
  In residual;                      // optional, as x
  InOut running_mean, running_var;  // optional, both or neither; fp32 [channels]
  Out y;
  OptionalOut mask;   // u8 [count, rows, ceil(channels / 8)]: bit c % 8 says y > 0; spare bits hold anything
  OptionalOut saved;  // fp32 [count, 2, channels]: the group's mean and 1 / sqrt(variance + epsilon)
  int64_t moment_rows = segments.rows;  // In a segment. They are more where x has since been pooled.
  auto operands() { return std::tie(x, moments, gamma, beta, residual, running_mean, running_var, y, mask, saved); }
  auto in_place() { return std::tie(y, x); }
};

// With g = dy + dy2 where the mask is set and 0 elsewhere, and x^ = (x - saved mean) * saved scale.
struct BatchNormGradSums {
  Segments segments;
  In dy;
  In dy2;  // optional: the gradient from a second reader of y
  In x, saved;
  In mask;        // optional: absent means all set
  Out sums;       // fp32 [count, 2, channels]: each segment's sums of g and of g x^
  OptionalOut g;  // as dy; it is also the residual's gradient
  auto operands() { return std::tie(dy, dy2, x, saved, mask, sums, g); }
  auto in_place() { return std::tie(g, dy); }
};

// dx = gamma * saved scale * (g - mean(g) - x^ mean(g x^)), with means over the group, and g = dy
// where the mask is set. With frozen statistics both means are left out.
struct BatchNormGrad {
  Segments segments;
  bool frozen;
  In dy, x, saved;
  In mask;  // optional
  In gamma;
  In sums;  // fp32 [table, 2, channels]
  Out dx;
  Out dgamma, dbeta;  // fp32 [channels]: the local segments' sums of g x^ and of g
  auto operands() { return std::tie(dy, x, saved, mask, gamma, sums, dx, dgamma, dbeta); }
  auto in_place() { return std::tie(dx, dy); }
};

// ---- Contrastive learning ----

// y = x / max(|x|, floor), row by row.
struct L2Normalize {
  static constexpr double floor = 1e-12;
  int64_t rows, width;
  In x;                      // fp32 [rows, width]
  Out y;                     // fp32
  OptionalOut inverse_norm;  // fp32 [rows]: 1 / max(|x|, floor)
  auto operands() { return std::tie(x, y, inverse_norm); }
};

// dx = (dy - y (y . dy)) * inverse_norm
struct L2NormalizeGrad {
  int64_t rows, width;
  In dy, y, inverse_norm;
  Out dx;
  auto operands() { return std::tie(dy, y, inverse_norm, dx); }
};

// Row i has the logits [q_i . k_i, q_i . queue_0, ...] / temperature, and its target is the first.
// The logits are never stored. Products with the queue may round their other factor to its type.
struct InfoNce {
  int64_t rows, width, keys;
  double temperature;
  In q, k;      // fp32 [rows, width]
  In queue;     // float [keys, width]
  Out loss;     // fp32 [rows]: cross-entropy
  Out correct;  // fp32 [rows]: 1 where no logit exceeds the first, else 0
  Out dq;       // fp32 [rows, width]: d loss_i / d q_i
  auto operands() { return std::tie(q, k, queue, loss, correct, dq); }
};

// ---- Updates of state. Each does nothing when its optional `enabled`, fp32 [1], holds 0. ----

struct Assign {
  int64_t count;
  In x;  // any type [count]
  In enabled;
  InOut target;
  auto operands() { return std::tie(x, enabled, target); }
};

// queue[(position + i) % capacity] = keys[i], then position = (position + rows) % capacity.
struct QueuePush {
  int64_t rows, width, capacity;  // rows <= capacity
  In keys;                        // fp32 [rows, width]
  In enabled;
  InOut queue;     // float [capacity, width]
  InOut position;  // i32 [1]
  auto operands() { return std::tie(keys, enabled, queue, position); }
};

// One pass over the flat parameters:
//   g = gradient * gradient_scale + weight_decay * w
//   v = momentum * v + g
//   w = w - rate * (nesterov ? g + momentum * v : v)
//   follower = follower + (1 - follower_momentum) * (w - follower)
// and the 16-bit copies of w and of the follower are rounded from their new values.
struct Sgd {
  int64_t count;
  double momentum, weight_decay, follower_momentum;
  bool nesterov;
  In gradient;        // fp32 [count]
  In rate;            // fp32 [1]
  In gradient_scale;  // optional, fp32 [1]
  In enabled;
  InOut w, v;                   // fp32 [count]
  InOut follower;               // optional, fp32 [count]
  InOut w_copy, follower_copy;  // optional, bf16 or fp16 [count]
  Out squared_norm;             // fp32 [1]: the sum of w^2 before the update, enabled or not
  auto operands() {
    return std::tie(gradient, rate, gradient_scale, enabled, w, v, follower, w_copy, follower_copy, squared_norm);
  }
};

struct AllFinite {
  int64_t count;
  In x;   // fp32 [count]
  Out y;  // fp32 [1]: 1 if there is no infinity and no NaN, else 0
  auto operands() { return std::tie(x, y); }
};

}  // namespace tacit::op
