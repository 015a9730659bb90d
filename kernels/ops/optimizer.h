// An optimiser that treats each tensor of a flat array by its own rule.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// The flat array, cut so that no chunk spans two tensors. A thread of the CPU or a block of the GPU takes a chunk.
struct Chunks {
  static constexpr int64_t grain = 8;       // Elements. Chunks are whole grains.
  static constexpr int64_t longest = 8192;  // Elements.
  int64_t count, tensors;
  In starts;  // i32 [count + 1], in grains
  In owners;  // i32 [count]: each chunk's tensor
  In firsts;  // i32 [tensors + 1]: each tensor's first chunk

  TACIT_HOST_DEVICE int64_t start(int64_t chunk) const { return starts.as<int32_t>()[chunk] * grain; }
};

// A row of a table of rules, fp32 [tensors, 3]. The tensor moves at `rate` times the step's rate, down
// g = gain * gradient * gradient_scale + decay * w. Wherever `decay` stands, it is multiplied by `decay_scale`.
template <class Float>
struct Rule {
  Float rate, gain, decay;
};

// LARS. Where a tensor's trust is not 0, its gain and decay are multiplied by the ratio
// trust |w| / (|gradient * gradient_scale| + decay |w| + epsilon). If either norm is 0, it loses its decay instead.
// Before that, a `clip_norm` above 0 multiplies each tensor's gain and gradient norm by `clipping` of that norm.
struct TrustRatios {
  static constexpr double epsilon = 1e-8;
  template <class Float>
  struct Summary {
    Float gradient_norm;         // |gradient * gradient_scale| over all tensors.
    Float mean, least, largest;  // Of the ratios, or zeros if there are none.
  };
  Chunks chunks;
  In w, gradient;                  // fp32, flat
  In gradient_scale, decay_scale;  // optional, fp32 [1]
  In rules;
  In trust;  // fp32 [tensors]
  Out scaled_rules;
  Out summary;  // fp32 [4]
  double clip_norm = 0;

  template <class Float>
  TACIT_HOST_DEVICE Float clipping(Float norm) const {
    const Float factor = static_cast<Float>(clip_norm) / (norm + static_cast<Float>(1e-6));
    return clip_norm > 0 && factor < 1 ? factor : 1;
  }
  auto operands() {
    return std::tie(chunks.starts, chunks.owners, chunks.firsts, w, gradient, gradient_scale, decay_scale, rules, trust,
                    scaled_rules, summary);
  }
};

// One step of every tensor, with its rule's g and rate. Only `squares` is written when the optional `enabled` holds 0.
struct Optimize {
  enum class Kind : uint8_t {
    sgd,              // v = momentum v + g;  w -= rate (nesterov ? g + momentum v : v)
    sgd_rate_inside,  // v = momentum v - rate g;  w += nesterov ? momentum v - rate g : v
    // v and u move towards g and g^2 by 1 - momentum and 1 - second_momentum. With n = steps + 1,
    // a = 1 - momentum^n and b = sqrt(1 - second_momentum^n):
    adam,   // w -= rate (b / a) v / (sqrt(u) + epsilon), as in TensorFlow
    adamw,  // g has no decay, and w -= rate (decay w + (b / a) v / (sqrt(u) + b epsilon)), as in PyTorch
  };
  TACIT_HOST_DEVICE static constexpr bool is_adam(Kind kind) { return kind == Kind::adam || kind == Kind::adamw; }

  Kind kind;
  Chunks chunks;
  double momentum, second_momentum, epsilon;
  bool nesterov;
  In gradient;                     // fp32, flat
  In gradient_scale, decay_scale;  // optional, fp32 [1]
  In rules;
  In rate;      // fp32 [1]
  In ema_rate;  // With `ema`, fp32 [1]: ema += ema_rate (w - ema), with the new w
  In steps;     // Adam only, fp32 [1]: the steps taken before this one
  In enabled;
  InOut w, v;              // fp32, flat
  InOut u;                 // Adam only, fp32, flat
  InOut ema;               // optional, fp32, flat
  InOut w_copy, ema_copy;  // optional, bf16 or fp16: rounded from the new values
  Out squares;             // fp32 [chunks.count]: each chunk's sum of w^2 before the step
  auto operands() {
    return std::tie(chunks.starts, chunks.owners, chunks.firsts, gradient, gradient_scale, decay_scale, rules, rate,
                    ema_rate, steps, enabled, w, v, u, ema, w_copy, ema_copy, squares);
  }
};

}  // namespace tacit::op

TACIT_KERNELS(TrustRatios)
TACIT_KERNELS(Optimize)
TACIT_CPU_SCRATCH(TrustRatios)
TACIT_CUDA_SCRATCH(TrustRatios)
