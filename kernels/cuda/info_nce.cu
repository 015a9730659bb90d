// InfoNCE against a queue. Fuses logits, softmax, loss, accuracy and gradient, and never stores the logits.
//
// The gradient is attention with the queue as both keys and values. The queue is split among blocks, each of which
// keeps an online softmax over its part; `merge` joins the parts and the positive. Bound by shared-memory reads.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/contrastive.h"

namespace tacit::cuda {
namespace {

constexpr int scan_threads = 128, scan_warps = scan_threads / warp_lanes;
constexpr int tile_width = 128;

// For each row and split: the largest product m, and the sums of p and of p * key, with p = exp((product - m) / T).
struct Parts {
  int splits;
  int64_t keys_per_split;  // A whole number of tiles. No split is empty.
  float log2_scale;        // log2(e) / T
  float* weighted;         // [rows, splits, width]
  float *largest, *total;  // [rows, splits]

  __device__ float weight(float product, float most) const { return exp2f((product - most) * log2_scale); }
  __device__ int64_t first_key() const { return blockIdx.y * keys_per_split; }
  __device__ int64_t end_key(int64_t keys) const { return std::min(first_key() + keys_per_split, keys); }
  __device__ int64_t slot(int64_t row) const { return row * splits + blockIdx.y; }
};

// ---- On tensor cores: a 16-bit queue of up to 128 columns, in whole packs ----

constexpr int mma_rows = 16 * scan_warps, mma_keys = 64;

// One pack of padding puts the eight rows of an ldmatrix in different banks.
using KeyTile = uint16_t[mma_keys][tile_width + pack_size];

// Keys and columns past the end become zeros.
__device__ __forceinline__ void start_copy(KeyTile& tile, const op::InfoNce& op, int64_t first_key) {
  constexpr int packs = tile_width / pack_size;
  const int column = static_cast<int>(threadIdx.x % packs) * pack_size;
#pragma unroll
  for (int round = 0; round < mma_keys * packs / scan_threads; ++round) {
    const int key = round * (scan_threads / packs) + static_cast<int>(threadIdx.x / packs);
    const bool present = first_key + key < op.keys && column < op.width;
    const int64_t index = present ? (first_key + key) * op.width + column : 0;
    copy_async(&tile[key][column], op.queue.as<uint16_t>() + index, present);
  }
}

// A warp's 16 rows, in mma's layouts: lane 4g + t holds rows g and g + 8, and columns 2t and 2t + 1 of every eight.
template <class Half>
class WarpRows {
 public:
  __device__ __forceinline__ WarpRows(const op::InfoNce& op, int64_t first_row)
      : row_(first_row + threadIdx.x % warp_lanes / 4), column_(static_cast<int>(threadIdx.x % 4) * 2) {
    const auto pair = [&](int64_t row, int column) {
      if (row >= op.rows) return 0U;
      if (column >= op.width) return 0U;
      const float2 q = *reinterpret_cast<const float2*>(op.q.as<float>() + row * op.width + column);
      return narrow_pair<Half>(q.x, q.y);
    };
#pragma unroll
    for (int k = 0; k < tile_width / 16; ++k) {
      const int column = 16 * k + column_;
      q_[k] = {pair(row_, column), pair(row_ + 8, column), pair(row_, column + 8), pair(row_ + 8, column + 8)};
    }
  }

  __device__ __forceinline__ void absorb(const KeyTile& tile, int keys, const Parts& parts) {
    float products[mma_keys / 8][4] = {};
#pragma unroll
    for (int k = 0; k < tile_width / 16; ++k) {
#pragma unroll
      for (int n = 0; n < mma_keys / 16; ++n) {
        const uint4 b = load_matrices(square(tile, n, k));
        mma<Half>(products[2 * n], q_[k], b.x, b.z);
        mma<Half>(products[2 * n + 1], q_[k], b.y, b.w);
      }
    }
    to_weights<0>(products, keys, parts);
    to_weights<1>(products, keys, parts);
    // Two neighbouring results of one mma are laid out as the left factor of the next.
#pragma unroll
    for (int k = 0; k < mma_keys / 16; ++k) {
      const float *left = products[2 * k], *right = products[2 * k + 1];
      const uint4 p{narrow_pair<Half>(left[0], left[1]), narrow_pair<Half>(left[2], left[3]),
                    narrow_pair<Half>(right[0], right[1]), narrow_pair<Half>(right[2], right[3])};
#pragma unroll
      for (int n = 0; n < tile_width / 16; ++n) {
        const uint4 b = load_matrices_transposed(square(tile, k, n));
        mma<Half>(weighted_[2 * n], p, b.x, b.y);
        mma<Half>(weighted_[2 * n + 1], p, b.z, b.w);
      }
    }
  }

  // `Lower` is 0 for row g and 1 for row g + 8.
  template <int Lower>
  __device__ __forceinline__ void write(const op::InfoNce& op, const Parts& parts) const {
    const float total = warp_reduce<4>(total_[Lower], Add{});
    const int64_t row = row_ + 8 * Lower, slot = parts.slot(row);
    if (row >= op.rows) return;
    if (column_ == 0) {
      parts.largest[slot] = largest_[Lower];
      parts.total[slot] = total;
    }
#pragma unroll
    for (int n = 0; n < tile_width / 8; ++n) {
      if (8 * n < op.width) {
        *reinterpret_cast<float2*>(parts.weighted + slot * op.width + 8 * n + column_) =
            float2{weighted_[n][2 * Lower], weighted_[n][2 * Lower + 1]};
      }
    }
  }

 private:
  // This lane's ldmatrix address for 16 keys by 16 columns. Its four matrices are the first eight columns of
  // the first and the last eight keys, then the last eight columns of each.
  static __device__ __forceinline__ const uint16_t* square(const KeyTile& tile, int down, int across) {
    return &tile[16 * down + threadIdx.x % 16][16 * across + threadIdx.x % warp_lanes / 16 * 8];
  }

  // Turns one row's products into weights, and rescales its sums to the new largest product.
  template <int Lower>
  __device__ __forceinline__ void to_weights(float (&products)[mma_keys / 8][4], int keys, const Parts& parts) {
    float most = largest_[Lower];
#pragma unroll
    for (int i = 0; i < mma_keys / 4; ++i) {
      float& product = products[i / 2][2 * Lower + i % 2];
      if (i / 2 * 8 + column_ + i % 2 >= keys) product = -INFINITY;
      most = fmaxf(most, product);
    }
    most = warp_reduce<4>(most, Larger{});
    const float rescale = parts.weight(largest_[Lower], most);
    largest_[Lower] = most;
    total_[Lower] *= rescale;
#pragma unroll
    for (int i = 0; i < tile_width / 4; ++i) weighted_[i / 2][2 * Lower + i % 2] *= rescale;
#pragma unroll
    for (int i = 0; i < mma_keys / 4; ++i) {
      float& product = products[i / 2][2 * Lower + i % 2];
      product = parts.weight(product, most);
      total_[Lower] += product;
    }
  }

  int64_t row_;
  int column_;
  uint4 q_[tile_width / 16];
  float largest_[2] = {-INFINITY, -INFINITY};
  float total_[2] = {};  // Of this lane's keys alone.
  float weighted_[tile_width / 8][4] = {};
};

// The grid is [row tiles, splits]. The next tile of keys arrives while the warps work on this one.
template <class Half>
__global__ void __launch_bounds__(scan_threads, 2) scan_with_mma(op::InfoNce op, Parts parts) {
  KeyTile* tiles = shared_memory<KeyTile>();
  const int64_t first_row = int64_t{blockIdx.x} * mma_rows + threadIdx.x / warp_lanes * 16;
  const int64_t end_key = parts.end_key(op.keys);
  const bool idle = first_row >= op.rows;
  start_copy(tiles[0], op, parts.first_key());
  WarpRows<Half> rows(op, first_row);
  int stage = 0;
  for (int64_t key = parts.first_key(); key < end_key; key += mma_keys, stage ^= 1) {
    wait_for_copies();
    __syncthreads();  // This tile is whole, and every warp has left the other.
    const int64_t remaining = end_key - key;
    if (remaining > mma_keys) start_copy(tiles[stage ^ 1], op, key + mma_keys);
    if (!idle) rows.absorb(tiles[stage], static_cast<int>(std::min(remaining, int64_t{mma_keys})), parts);
  }
  rows.template write<0>(op, parts);
  rows.template write<1>(op, parts);
}

// ---- In fp32: any queue, width and GPU ----

constexpr int rows_per_warp = 8, plain_rows = rows_per_warp * scan_warps, plain_keys = warp_lanes;

// The padding puts the lanes' 16-byte reads of their own keys in different banks.
using FloatTile = float4[warp_lanes][tile_width / 4 + 1];

struct PlainTiles {
  FloatTile q, keys;
  float weights[plain_keys][plain_rows + 1];
};

// Loads 32 rows by 128 columns of a [rows, width] tensor, with zeros past its edges.
__device__ void load_tile(FloatTile& tile, const In& tensor, int64_t rows, int64_t width, int64_t first_row,
                          int64_t first_column) {
  constexpr int packs = tile_width / pack_size;
  const int pack = static_cast<int>(threadIdx.x % packs);
  const int64_t column = first_column + pack * pack_size;
#pragma unroll 1
  for (int row = static_cast<int>(threadIdx.x / packs); row < warp_lanes; row += scan_threads / packs) {
    Float8 v{};
    if (first_row + row < rows) v = load_pack(tensor, place_in_row(first_row + row, width, column));
    tile[row][2 * pack] = float4{v[0], v[1], v[2], v[3]};
    tile[row][2 * pack + 1] = float4{v[4], v[5], v[6], v[7]};
  }
}

// A warp's eight rows. A lane holds one key of the products, and four columns of the weighted sums.
class PlainRows {
 public:
  __device__ __forceinline__ PlainRows()
      : first_(static_cast<int>(threadIdx.x / warp_lanes) * rows_per_warp),
        lane_(static_cast<int>(threadIdx.x % warp_lanes)) {
#pragma unroll
    for (float& largest : largest_) largest = -INFINITY;
  }

  __device__ int first_in_tile() const { return first_; }

  __device__ __forceinline__ void multiply(const PlainTiles& tiles, int columns) {
#pragma unroll 2
    for (int quad = 0; 4 * quad < columns; ++quad) {
      const float4 key = tiles.keys[lane_][quad];
#pragma unroll
      for (int r = 0; r < rows_per_warp; ++r) {
        const float4 q = tiles.q[first_ + r][quad];
        products_[r] = fmaf(q.x, key.x, fmaf(q.y, key.y, fmaf(q.z, key.z, fmaf(q.w, key.w, products_[r]))));
      }
    }
  }

  // Turns the products into weights, and rescales the sums to the new largest product.
  __device__ __forceinline__ void share_weights(PlainTiles& tiles, int64_t keys, const Parts& parts) {
#pragma unroll
    for (int r = 0; r < rows_per_warp; ++r) {
      if (lane_ >= keys) products_[r] = -INFINITY;
      const float most = fmaxf(largest_[r], warp_reduce(products_[r], Larger{}));
      const float rescale = parts.weight(largest_[r], most), weight = parts.weight(products_[r], most);
      tiles.weights[lane_][first_ + r] = weight;
      products_[r] = 0;
      largest_[r] = most;
      total_[r] = fmaf(total_[r], rescale, weight);
#pragma unroll
      for (float& sum : weighted_[r]) sum *= rescale;
    }
  }

  __device__ __forceinline__ void add_weighted_keys(const PlainTiles& tiles) {
#pragma unroll 2
    for (int key = 0; key < plain_keys; ++key) {
      const float4 quad = tiles.keys[key][lane_];
      const float values[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
      for (int r = 0; r < rows_per_warp; ++r) {
        const float weight = tiles.weights[key][first_ + r];
#pragma unroll
        for (int i = 0; i < 4; ++i) weighted_[r][i] = fmaf(weight, values[i], weighted_[r][i]);
      }
    }
  }

  __device__ __forceinline__ void write(const op::InfoNce& op, const Parts& parts, int64_t tile_row) const {
    const int64_t column = int64_t{blockIdx.z} * tile_width + 4 * lane_;
#pragma unroll
    for (int r = 0; r < rows_per_warp; ++r) {
      const int64_t row = tile_row + first_ + r, slot = parts.slot(row);
      if (row >= op.rows) return;
      const float total = warp_sum(total_[r]);
      if (column == 0) {
        parts.largest[slot] = largest_[r];
        parts.total[slot] = total;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (column + i < op.width) parts.weighted[slot * op.width + column + i] = weighted_[r][i];
      }
    }
  }

 private:
  int first_, lane_;
  float products_[rows_per_warp] = {}, largest_[rows_per_warp];
  float total_[rows_per_warp] = {};  // Of this lane's keys alone.
  float weighted_[rows_per_warp][4] = {};
};

// The grid is [row tiles, splits, slabs of 128 columns]. Every block works out whole products, and ends on its own
// slab, so that those columns of the keys are at hand for the weighted sum.
__global__ void __launch_bounds__(scan_threads, 2) scan_plainly(op::InfoNce op, Parts parts) {
  PlainTiles& tiles = *shared_memory<PlainTiles>();
  const int64_t tile_row = int64_t{blockIdx.x} * plain_rows, end_key = parts.end_key(op.keys);
  const unsigned slabs = gridDim.z;
  PlainRows rows;
  const bool idle = tile_row + rows.first_in_tile() >= op.rows;
  for (int64_t key = parts.first_key(); key < end_key; key += plain_keys) {
    for (unsigned turn = 1; turn <= slabs; ++turn) {
      const int64_t column = int64_t{(blockIdx.z + turn) % slabs} * tile_width;
      __syncthreads();
      if (slabs > 1 || key == parts.first_key()) load_tile(tiles.q, op.q, op.rows, op.width, tile_row, column);
      load_tile(tiles.keys, op.queue, op.keys, op.width, key, column);
      __syncthreads();
      if (!idle) rows.multiply(tiles, static_cast<int>(std::min(op.width - column, int64_t{tile_width})));
    }
    if (!idle) rows.share_weights(tiles, end_key - key, parts);
    __syncthreads();
    if (!idle) rows.add_weighted_keys(tiles);
  }
  rows.write(op, parts, tile_row);
}

// ---- Both ----

struct MergeShared {
  float per_warp[block_warps];
  float rescale[block_threads];
};

// A block for each row: first a thread for each split, then one for each column.
__global__ void merge(op::InfoNce op, Parts parts, float inverse_temperature) {
  MergeShared& shared = *shared_memory<MergeShared>();
  const int64_t row = blockIdx.x;
  const int thread = static_cast<int>(threadIdx.x);
  const float *q = op.q.as<float>() + row * op.width, *k = op.k.as<float>() + row * op.width;
  float largest = -INFINITY, total = 0, positive = 0;
  if (thread < parts.splits) {
    largest = parts.largest[row * parts.splits + thread];
    total = parts.total[row * parts.splits + thread];
  }
  for (int64_t i = thread; i < op.width; i += block_threads) positive = fmaf(q[i], k[i], positive);
  positive = block_sum(positive, shared.per_warp);
  const float rival = block_reduce(largest, shared.per_warp, Larger{}), most = fmaxf(rival, positive);
  const float rescale = parts.weight(largest, most);
  shared.rescale[thread] = rescale;
  const float negatives = block_sum(total * rescale, shared.per_warp);  // Its barriers also publish `rescale`.
  const float all = negatives + parts.weight(positive, most);

  if (thread == 0) {
    // log1p keeps the digits of a loss near 0.
    op.loss.as<float>()[row] =
        most == positive ? log1pf(negatives) : logf(all) + (most - positive) * inverse_temperature;
    op.correct.as<float>()[row] = positive >= rival ? 1.F : 0.F;
  }
  for (int64_t i = thread; i < op.width; i += block_threads) {
    const float* weighted = parts.weighted + row * parts.splits * op.width + i;
    float sum = 0;
#pragma unroll 8
    for (int split = 0; split < parts.splits; ++split)
      sum = fmaf(shared.rescale[split], weighted[split * op.width], sum);
    op.dq.as<float>()[row * op.width + i] = (sum - negatives * k[i]) / all * inverse_temperature;
  }
}

struct Plan {
  bool mma;
  dim3 blocks;
  int64_t keys_per_split;
};

Plan plan_for(const op::InfoNce& op, const DeviceTraits& device) {
  const bool mma = device.tensor_cores && has_mma(device.compute_capability) && op.queue.dtype != DType::f32 &&
                   op.width <= tile_width && op.width % pack_size == 0;
  const int64_t row_tiles = ceil_div(op.rows, mma ? mma_rows : plain_rows), slabs = ceil_div(op.width, tile_width);
  const int64_t to_fill_device = (mma ? 2 : 4) * device.multiprocessors / std::max<int64_t>(row_tiles * slabs, 1);
  const int64_t most_splits = std::clamp<int64_t>(to_fill_device, 1, block_threads);  // `merge` has a thread for each.
  const int64_t keys_per_split =
      round_up(std::max<int64_t>(ceil_div(op.keys, most_splits), 1), mma ? mma_keys : plain_keys);
  return {mma, dim3(row_tiles, ceil_div(op.keys, keys_per_split), slabs), keys_per_split};
}

}  // namespace

size_t scratch_bytes(const op::InfoNce& op, const DeviceTraits& device) {
  return op.rows * plan_for(op, device).blocks.y * (op.width + 2) * sizeof(float);
}

void run(const op::InfoNce& op, const Launch& launch) {
  constexpr double log2_e = 1.4426950408889634;
  const Plan plan = plan_for(op, launch.device);
  const int64_t slots = op.rows * plan.blocks.y;
  auto* scratch = static_cast<float*>(launch.scratch);
  const Parts parts{.splits = static_cast<int>(plan.blocks.y),
                    .keys_per_split = plan.keys_per_split,
                    .log2_scale = static_cast<float>(log2_e / op.temperature),
                    .weighted = scratch,
                    .largest = scratch + slots * op.width,
                    .total = scratch + slots * (op.width + 1)};
  if (plan.mma) {
    const auto kernel = op.queue.dtype == DType::bf16 ? &scan_with_mma<Bf16> : &scan_with_mma<F16>;
    launch_kernel(kernel, {plan.blocks, dim3(scan_threads), 2 * sizeof(KeyTile)}, launch, op, parts);
  } else {
    launch_kernel(scan_plainly, {plan.blocks, dim3(scan_threads), sizeof(PlainTiles)}, launch, op, parts);
  }
  launch_kernel(merge, {.blocks = dim3(op.rows), .shared_bytes = sizeof(MergeShared)}, launch, op, parts,
                static_cast<float>(1 / op.temperature));
}

}  // namespace tacit::cuda
