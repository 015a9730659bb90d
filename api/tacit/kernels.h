// The fused losses, one kernel at a time, on memory and a stream that are yours.
//
// Arrays are dense, row-major and aligned to 64 bytes, and outputs overlap nothing. On a GPU, a call only launches: it
// never waits, allocates or copies, and it leaves the thread's current GPU as it was.
#pragma once

#include "tacit/context.h"

namespace tacit::v2::kernels {

struct Device {
  int gpu = -1;  // -1 is the CPU.
  void* cuda_stream = nullptr;
  int threads = 1;  // On the CPU.
};

// y = x / max(|x|, 1e-12), row by row.
struct L2Normalize {
  int64_t rows, width;
  const float* x;       // [rows, width]
  float* y;             // [rows, width]
  float* inverse_norm;  // [rows]
};

struct L2NormalizeBackward {
  int64_t rows, width;
  const float *dy, *y, *inverse_norm;
  float* dx;
};

enum class Precision : uint8_t { fp32, bf16, fp16 };

// The cross-entropy of the logits [q_i . k_i, q_i . queue_0, ...] / temperature against the first, and its gradient.
// The logits are never stored.
struct InfoNce {
  int64_t rows, width, keys;
  double temperature;
  const float *q, *k;         // [rows, width]
  const void* queue;          // [keys, width]
  Precision queue_precision;  // fp16 needs a GPU.
  float* loss;                // [rows]
  float* correct;             // [rows]: 1 where no logit exceeds the first, else 0
  float* dq;                  // [rows, width]: d loss_i / d q_i
  void* scratch;              // `scratch_bytes` of any contents, aligned to 256
};
// It reads no pointer.
TACIT_API size_t scratch_bytes(const InfoNce& op, const Device& device);

// PAWS's soft labels: p = softmax(cosines / temperature) Y, where row j of Y is the smoothed label of support j.
// The integer arrays are trusted.
struct SoftAssign {
  int64_t rows, supports, classes;
  double temperature, smoothing;
  const float* cosines;    // [rows, supports]
  const int32_t* members;  // [supports]: the supports, sorted by class
  const int32_t* starts;   // [classes + 1]: where each class begins in `members`
  float* p;                // [rows, classes]
  float* saved;            // [rows, 2]: for the backward pass
};

struct SoftAssignBackward {
  int64_t rows, supports, classes;
  double temperature, smoothing;
  const float *dp, *p, *cosines, *saved;
  const int32_t* labels;  // [supports]
  float* dcosines;
};

// q = p^(1 / temperature), scaled so that each row sums to 1.
struct Sharpen {
  int64_t rows, classes;
  double temperature;
  const float* p;
  float* q;
};

struct SharpenBackward {
  int64_t rows, classes;
  double temperature;
  const float *dq, *q, *p;
  float* dp;
};

// loss = -targets . ln p, row by row.
struct CrossEntropy {
  int64_t rows, classes;
  const float *p, *targets;
  float* loss;  // [rows]
};

struct CrossEntropyBackward {
  int64_t rows, classes;
  const float *dloss, *p, *targets;
  float* dp;
};

// A size, a temperature or a pointer that cannot be right throws std::invalid_argument, which names it.
TACIT_API void run(const L2Normalize& op, const Device& device);
TACIT_API void run(const L2NormalizeBackward& op, const Device& device);
TACIT_API void run(const InfoNce& op, const Device& device);
TACIT_API void run(const SoftAssign& op, const Device& device);
TACIT_API void run(const SoftAssignBackward& op, const Device& device);
TACIT_API void run(const Sharpen& op, const Device& device);
TACIT_API void run(const SharpenBackward& op, const Device& device);
TACIT_API void run(const CrossEntropy& op, const Device& device);
TACIT_API void run(const CrossEntropyBackward& op, const Device& device);

}  // namespace tacit::v2::kernels
