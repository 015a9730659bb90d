// Multi-head self-attention (Vaswani et al. 2017), whose scores never reach main memory.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

struct AttentionShape {
  static constexpr int64_t widest_head = 128;
  int64_t images, tokens;
  int64_t queries;  // Only so many of each image's tokens ask, from the first. All of them answer.
  int64_t heads, head_width;
};

// For each image and head: S = Q K' / sqrt(head_width), P = softmax(S) by rows, and y = P V.
// S and every sum are fp32. P may be rounded to the operands' type.
struct Attention {
  AttentionShape shape;
  In qkv;                // float [images, tokens, 3, heads, head_width]
  Out y;                 // float [images, queries, heads, head_width]
  OptionalOut log_sums;  // fp32 [images, heads, queries]: ln of the sum of each row of exp(S)
  auto operands() { return std::tie(qkv, y, log_sums); }
};

// With P = exp(S - log_sums) and dS = P * (dy V' - the sum of each row of dy * y) / sqrt(head_width):
// dQ = dS K, dK = dS' Q and dV = P' dy. A token that does not ask has a dQ of zeros.
struct AttentionGrad {
  AttentionShape shape;
  In dy, qkv, y, log_sums;
  Out dqkv;
  auto operands() { return std::tie(dy, qkv, y, log_sums, dqkv); }
};

}  // namespace tacit::op

TACIT_KERNELS(Attention)
TACIT_KERNELS(AttentionGrad)
TACIT_CPU_SCRATCH(Attention)
TACIT_CPU_SCRATCH(AttentionGrad)
TACIT_CUDA_SCRATCH(AttentionGrad)
