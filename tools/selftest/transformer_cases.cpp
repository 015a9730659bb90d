// The ops of a Vision Transformer.
#include <fmt/core.h>

#include <algorithm>

#include "engine/positions.h"
#include "tools/selftest/cases.h"

namespace tacit::selftest {
namespace {

void add_projections(Cases& cases) {
  for (const auto& [shape, outputs] : {std::pair{Shape{2, 3, 5}, 7}, {{3, 67, 40}, 48}, {{2, 141, 208}, 77}}) {
    cases.push_back({fmt::format("projection of {} to {}", to_string(shape), outputs),
                     [shape = shape, outputs = outputs](Inputs& in) -> Tensors {
                       return {project(in.activation(shape), in.activation({outputs, shape[2]}, {.deviation = 0.2}))};
                     },
                     mixed, is_large(shape)});
  }
  // A GPU adds the first bias inside its product. The other products are needed as they are, or have more to add.
  cases.push_back({"projections with biases",
                   [](Inputs& in) -> Tensors {
                     const Tensor x = in.activation({2, 3, 8}), bias = in.real({16});
                     const auto product = [&] { return project(x, in.activation({16, 8})); };
                     const Tensor joined = add_bias(product(), bias), kept = product(),
                                  after_kept = add_bias(kept, bias);
                     return {joined, kept, after_kept, add_bias(product(), bias, {.residual = joined})};
                   },
                   mixed});
  for (const auto& [shape, patch] :
       {std::pair{Shape{1, 5, 7, 3}, 2}, {{1, 19, 16, 3}, 8}, {{2, 28, 42, 3}, 14}, {{2, 37, 50, 3}, 16}}) {
    cases.push_back({fmt::format("patches of {} in {}", patch, to_string(shape)),
                     [shape = shape, patch = patch](Inputs& in) -> Tensors {
                       const Tensor filters = in.activation({32, patch, patch, 3}, {.deviation = 0.1});
                       return {conv2d(in.fixed(shape, {}, in.precision), filters, patch, Padding::none)};
                     },
                     mixed, is_large(shape)});
  }
  cases.push_back({"resized positions", [](Inputs& in) -> Tensors {
                     const Tensor table = in.real({20, 3});
                     return {resize_positions(table, {4, 5}, {3, 7}, Resizing::offset),
                             resize_positions(table, {4, 5}, {6, 2}, Resizing::antialiased)};
                   }});
}

// The stream's mean is far from 0, where a variance from the mean square would lose its digits.
Tensors trace_stream(Inputs& in, const Shape& shape) {
  const Shape channels{shape.back()};
  const auto norm = [&](const Tensor& x, DType dtype) {
    return layer_norm(x, in.real(channels), in.real(channels), 1e-6, dtype);
  };
  std::vector<double> draws(shape[0], 0.9);
  draws[0] = 0.1;
  const Tensor keep = drop_path(in.given(Array::of({shape[0]}, draws), DType::f32), 0.25);

  const Tensor x = in.real(shape, {.mean = 30}), alone = norm(x, in.precision);
  const Tensor scaled = add_branch(x, in.activation(shape), {in.real(channels), in.real(channels), keep});
  const Tensor after_scaled = norm(scaled, in.precision);
  const Tensor unnormalised = add_branch(scaled, in.activation(shape), {.scale = in.real(channels)});
  const Tensor plain = add_branch(unnormalised, in.activation(shape), {.bias = in.real(channels)});
  return {alone, after_scaled, norm(plain, DType::f32)};
}

void add_layer_norms(Cases& cases) {
  for (const Shape& shape : {Shape{2, 3, 5}, Shape{3, 37, 75}, Shape{2, 67, 384}, Shape{2, 3, 1544}}) {
    cases.push_back({fmt::format("layer norm of {} and its branches", to_string(shape)),
                     [=](Inputs& in) { return trace_stream(in, shape); }, mixed, is_large(shape)});
  }
}

void add_activations(Cases& cases) {
  for (const Shape& shape : {Shape{3, 10}, Shape{301, 38}, Shape{131, 528}}) {
    for (const auto& [name, activation] : {std::pair{"GELU", &gelu}, {"SwiGLU", &swiglu}}) {
      cases.push_back({fmt::format("{} of {}", name, to_string(shape)),
                       [=, activation = activation](Inputs& in) -> Tensors {
                         const Tensor x = in.activation(shape, {.deviation = 3});
                         // The copy has a short life, which lets the kernels work in place.
                         const Tensor copy = x + full(in.graph, shape, 0, in.precision);
                         return {activation(x, {}), activation(copy, in.real({shape.back()}))};
                       },
                       mixed, is_large(shape)});
    }
  }
}

void add_attention(Cases& cases) {
  for (const op::AttentionShape& s : {op::AttentionShape{2, 5, 5, 2, 3},
                                      {1, 6, 1, 2, 4},
                                      {1, 1, 1, 1, 64},
                                      {2, 70, 70, 2, 64},
                                      {1, 257, 257, 1, 64},
                                      {2, 131, 1, 3, 64},
                                      {1, 101, 19, 2, 32},
                                      {1, 35, 35, 2, 20},
                                      {1, 128, 64, 2, 40},
                                      {1, 17, 17, 2, 80},
                                      {1, 33, 33, 1, 128}}) {
    const Shape shape{s.images, s.tokens, 3 * s.heads * s.head_width};
    cases.push_back({fmt::format("attention in {}, {} heads, {} queries", to_string(shape), s.heads, s.queries),
                     [=](Inputs& in) -> Tensors { return {attention(in.activation(shape), s.heads, s.queries)}; },
                     mixed, is_large(shape)});
  }
  // DINOv2's scores pass 300, where an exponential overflows and bf16 counts in twos. Here a part that all keys share
  // lifts or lowers whole rows that far, and leaves the softmax as it was.
  cases.push_back({"attention with scores in the hundreds",
                   [](Inputs& in) -> Tensors {
                     const Shape shape{1, 77, 192};
                     std::vector<double> shared(element_count(shape));
                     for (int64_t token = 0; token < 77; ++token) shared[token * 192] = token % 2 == 0 ? 48 : -48;
                     for (int64_t token = 0; token < 77; ++token) shared[token * 192 + 64] = 64;
                     std::vector<double> rest(shared.size());
                     std::ranges::transform(shared, rest.begin(), [](double value) { return value == 0 ? 1 : 0; });
                     const Tensor qkv = in.activation(shape) * in.given(Array::of(shape, rest), in.precision) +
                                        in.given(Array::of(shape, shared), in.precision);
                     return {attention(qkv, 1, 77)};
                   },
                   mixed, large});
}

}  // namespace

void add_transformer_cases(Cases& cases) {
  for (const auto add : {add_projections, add_layer_norms, add_activations, add_attention}) add(cases);
}

}  // namespace tacit::selftest
