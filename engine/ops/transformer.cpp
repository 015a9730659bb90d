#include <fmt/core.h>

#include "engine/ops.h"

namespace tacit {
namespace {

bool is_vector_of(const Tensor& optional, int64_t length) {
  return !optional || (optional.dtype() == DType::f32 && optional.count() == length);
}

void require_stream(std::string_view name, const Tensor& x) {
  require(x.rank() >= 1 && x.dtype() == DType::f32 && x.size(-1) <= op::AddNorm::most_channels, name,
          fmt::format("fp32 [..., C], with at most {} channels", op::AddNorm::most_channels), {x});
}

Shape with_channels(const Tensor& x, int64_t channels) {
  Shape shape = x.shape();
  shape.back() = channels;
  return shape;
}

// The result has 1 / `parts` of the input's channels.
template <class Forward, class Grad>
Tensor activated(std::string_view name, const Tensor& x, const Tensor& bias, int64_t parts) {
  require(x.rank() >= 1 && is_floating(x.dtype()) && x.size(-1) % parts == 0 && is_vector_of(bias, x.size(-1)), name,
          "floating-point [..., C] and an fp32 bias [C]", {x, bias});
  Graph& graph = x.graph();
  const int64_t rows = x.count() / x.size(-1), channels = x.size(-1) / parts;
  const Tensor y = graph.make(x.dtype(), with_channels(x, channels));
  graph.emit(Forward{rows, channels, x, bias, y});

  return graph.differentiable(y, {x, bias}, [=](const Tensor& dy) {
    const Tensor dx = x.like(), dbias = x.graph().make(DType::f32, {x.size(-1)});
    x.graph().emit(Grad{rows, channels, dy, x, bias, dx, dbias});
    return std::vector{dx, dbias};
  });
}

}  // namespace

Tensor project(const Tensor& x, const Tensor& weight) {
  require(x.rank() >= 1 && weight.rank() == 2 && is_floating(x.dtype()) && x.dtype() == weight.dtype() &&
              x.size(-1) == weight.size(1),
          "project", "[..., in] and [out, in] of one floating type", {x, weight});
  Graph& graph = x.graph();
  const int64_t outputs = weight.size(0), inputs = weight.size(1), rows = x.count() / inputs;
  const Tensor y = graph.make(x.dtype(), with_channels(x, outputs));
  graph.emit(op::Matmul{rows, outputs, inputs, false, true, x, weight, y});

  return graph.differentiable(y, {x, weight}, [=](const Tensor& dy) {
    // The weights' gradient comes first, so that x can go before dx is made, and the next op finds dx in the cache.
    const Tensor dw = x.graph().make(DType::f32, weight.shape()), dx = x.like();
    x.graph().emit(op::Matmul{outputs, inputs, rows, true, false, dy, x, dw});
    x.graph().emit(op::Matmul{rows, inputs, outputs, false, false, dy, weight, dx});
    return std::vector{dx, dw};
  });
}

Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon, DType dtype) {
  require_stream("layer_norm", x);
  const int64_t channels = x.size(-1), rows = x.count() / channels;
  require(gamma && beta && is_vector_of(gamma, channels) && is_vector_of(beta, channels) && is_floating(dtype),
          "layer_norm", "an fp32 gamma and beta for each channel", {x, gamma, beta});
  const Tensor y = x.graph().make(dtype, x.shape());
  x.graph().emit(op::AddNorm{
      .rows = rows, .channels = channels, .epsilon = epsilon, .x = x, .gamma = gamma, .beta = beta, .y = y});

  return x.graph().differentiable(y, {x, gamma, beta}, [=](const Tensor& dy) {
    const Tensor dx = x.like(), dgamma = gamma.like(), dbeta = beta.like();
    x.graph().emit(op::AddNormGrad{.rows = rows,
                                   .channels = channels,
                                   .epsilon = epsilon,
                                   .dy = dy,
                                   .sum = x,
                                   .gamma = gamma,
                                   .dx = dx,
                                   .dgamma = dgamma,
                                   .dbeta = dbeta});
    return std::vector{dx, dgamma, dbeta};
  });
}

Tensor add_branch(const Tensor& x, const Tensor& branch, const BranchArgs& args) {
  require_stream("add_branch", x);
  const int64_t channels = x.size(-1), rows = x.count() / channels;
  require(x.rank() >= 2 && branch.shape() == x.shape() && is_floating(branch.dtype()) &&
              is_vector_of(args.bias, channels) && is_vector_of(args.scale, channels) &&
              is_vector_of(args.keep, x.size(0)),
          "add_branch", "a branch shaped as the stream, fp32 vectors for its channels, and one for its images",
          {x, branch, args.bias, args.scale, args.keep});
  op::Branch added{rows / x.size(0), branch, args.bias, args.scale, args.keep};
  const Tensor sum = x.like();
  x.graph().emit(op::AddNorm{.rows = rows, .channels = channels, .x = x, .branch = added, .sum = sum});

  if (!args.scale) added.values = added.bias = {};
  return x.graph().differentiable(sum, {x, branch, args.bias, args.scale}, [=](const Tensor& dsum) {
    const auto like = [](const Tensor& optional) { return optional ? optional.like() : Tensor(); };
    const Tensor dbranch = branch.like(), dbias = like(args.bias), dscale = like(args.scale);
    x.graph().emit(op::AddNormGrad{.rows = rows,
                                   .channels = channels,
                                   .dsum = dsum,
                                   .branch = added,
                                   .dbranch = dbranch,
                                   .dbias = dbias,
                                   .dscale = dscale});
    return std::vector{dsum, dbranch, dbias, dscale};
  });
}

Tensor drop_path(const Tensor& draws, double rate) {
  require(rate >= 0 && rate < 1, "drop_path", "a rate from 0 to below 1", {draws});
  return affine(greater(full(draws.graph(), draws.shape(), rate), draws), -1 / (1 - rate), 1 / (1 - rate));
}

Tensor gelu(const Tensor& x, const Tensor& bias) { return activated<op::Gelu, op::GeluGrad>("gelu", x, bias, 1); }

Tensor swiglu(const Tensor& x, const Tensor& bias) {
  return activated<op::Swiglu, op::SwigluGrad>("swiglu", x, bias, 2);
}

Tensor attention(const Tensor& qkv, int64_t heads, int64_t queries) {
  constexpr int64_t widest = op::AttentionShape::widest_head;
  require(qkv.rank() == 3 && is_floating(qkv.dtype()) && heads >= 1 && qkv.size(2) % (3 * heads) == 0 &&
              qkv.size(2) <= 3 * heads * widest && queries >= 1 && queries <= qkv.size(1),
          "attention", fmt::format("[N, tokens, 3 * heads * width], with heads at most {} wide", widest), {qkv});
  Graph& graph = qkv.graph();
  const op::AttentionShape shape{qkv.size(0), qkv.size(1), queries, heads, qkv.size(2) / 3 / heads};
  const Tensor y = graph.make(qkv.dtype(), {shape.images, queries, qkv.size(2) / 3});
  const Tensor log_sums = graph.make(DType::f32, {shape.images, heads, queries});
  graph.emit(op::Attention{shape, qkv, y, log_sums});

  return graph.differentiable(y, {qkv}, [=](const Tensor& dy) {
    const Tensor dqkv = qkv.like();
    qkv.graph().emit(op::AttentionGrad{shape, dy, qkv, y, log_sums, dqkv});
    return std::vector{dqkv};
  });
}

}  // namespace tacit
