// Rows of a class table, which latency bounds, and the hardest pairs of a batch, which is bound by reads of L2.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/embeddings.h"
#include "kernels/scalars.h"

namespace tacit::cuda {
namespace {

__global__ void look_up_rows(op::LookUpRows op) {
  const int64_t i = thread_number(), width = op.part.width;
  if (i >= op.rows * width) return;
  const int64_t row = op.part.row_of(op.labels.as<int32_t>()[i / width]);
  op.y.as<float>()[i] = row < 0 ? 0.F : op.table.as<float>()[row * width + i % width];
}

// A thread for each element of x. Those of a label's first row add all its rows, which fixes the order without atomics.
__global__ void add_to_rows(op::AddToRows op) {
  const int64_t i = thread_number(), width = op.part.width;
  if (i >= op.rows * width) return;
  const int32_t* labels = op.labels.as<int32_t>();
  const int32_t label = labels[i / width];
  const int64_t own = i / width, column = i % width, target = op.part.row_of(label);
  if (target < 0 || !is_enabled<float>(op.enabled)) return;
  float sum = 0;
  for (int64_t row = 0; row < op.rows; ++row) {
    if (labels[row] != label) continue;
    if (row < own) return;
    sum += op.x.as<float>()[row * width + column];
  }
  op.table.as<float>()[target * width + column] += sum;
}

struct Candidate {
  float hardness;
  int32_t row;

  __device__ void consider(const Candidate& other) {
    if (other.hardness > hardness || (other.hardness == hardness && hardness > -INFINITY && other.row < row)) {
      *this = other;
    }
  }
};

// A block for each anchor, and a warp for each distance. Fuses the distances, their masks and both choices, so no
// matrix of distances is stored.
__global__ void hardest_pairs(op::HardestPairs op) {
  const auto anchor = static_cast<int32_t>(op.first + blockIdx.x);
  const int warp = threadIdx.x / warp_lanes, lane = threadIdx.x % warp_lanes;
  const float* x = op.x.as<float>();
  const int32_t* labels = op.labels.as<int32_t>();
  Candidate positive{-INFINITY, anchor}, negative{-INFINITY, anchor};
  for (int32_t row = warp; row < op.rows; row += block_warps) {
    float squares = 0;
    for (int64_t k = lane; k < op.width; k += warp_lanes) {
      const float difference = x[row * op.width + k] - x[anchor * op.width + k];
      squares = fmaf(difference, difference, squares);
    }
    squares = warp_sum(squares);
    if (labels[row] != labels[anchor]) {
      negative.consider({-squares, row});
    } else if (row != anchor) {
      positive.consider({squares, row});
    }
  }

  Candidate* shared = shared_memory<Candidate>();  // [2, warps]
  if (lane < 2) shared[lane * block_warps + warp] = lane == 0 ? positive : negative;
  __syncthreads();
  if (threadIdx.x >= 2) return;
  Candidate hardest{-INFINITY, anchor};
  for (int other = 0; other < block_warps; ++other) hardest.consider(shared[threadIdx.x * block_warps + other]);
  op.index.as<int32_t>()[threadIdx.x * op.anchors + blockIdx.x] = hardest.row;
  op.found.as<float>()[threadIdx.x * op.anchors + blockIdx.x] = hardest.row != anchor ? 1.F : 0.F;
}

}  // namespace

void run(const op::LookUpRows& op, const Launch& launch) {
  launch_kernel(look_up_rows, thread_per_item(op.rows * op.part.width), launch, op);
}

void run(const op::AddToRows& op, const Launch& launch) {
  launch_kernel(add_to_rows, thread_per_item(op.rows * op.part.width), launch, op);
}

void run(const op::HardestPairs& op, const Launch& launch) {
  launch_kernel(hardest_pairs, {.blocks = dim3(op.anchors), .shared_bytes = 2 * block_warps * sizeof(Candidate)},
                launch, op);
}

}  // namespace tacit::cuda
