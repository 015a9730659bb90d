// The two ways in which attention multiplies: on tensor cores, and with plain fp32 arithmetic. Both give a warp a strip
// of 16 rows of one matrix, and multiply it by 16 rows of another that lie in shared memory. Both lay the results out
// as mma does, so the softmax and its gradient are written once.
#pragma once

#include "kernels/cuda/packs.cuh"

namespace tacit::cuda {

constexpr int strip_rows = 16;
constexpr int row_lanes = 4;  // So many neighbouring lanes share a row of a strip.

// Lane 4g + t holds parts of rows g and g + 8 of its warp's strip: its rows 0 and 1.
__device__ __forceinline__ int lane_in_row() { return static_cast<int>(threadIdx.x % row_lanes); }
__device__ __forceinline__ int first_row_of_strip() { return static_cast<int>(threadIdx.x / warp_lanes) * strip_rows; }
__device__ __forceinline__ int row_in_block(int row) {
  return first_row_of_strip() + static_cast<int>(threadIdx.x % warp_lanes / row_lanes) + 8 * row;
}

// A lane's part of a result that is 16 rows by `Columns`.
template <int Columns>
struct Fragment {
  static constexpr int per_row = Columns / row_lanes;
  float values[Columns / 8][4] = {};

  __device__ float& at(int row, int i) { return values[i / 2][2 * row + i % 2]; }
  __device__ float at(int row, int i) const { return values[i / 2][2 * row + i % 2]; }

  __device__ __forceinline__ void scale_row(int row, float factor) {
#pragma unroll
    for (int i = 0; i < per_row; ++i) at(row, i) *= factor;
  }
};

// Scores or weights, and the column of element i of a row in lane t. The columns of wider results are private to the
// math.
using Square = Fragment<strip_rows>;
__device__ __forceinline__ int column_in_square(int i, int t = lane_in_row()) { return i / 2 * 8 + 2 * t + i % 2; }

// One head's q, k, v or y, or the gradient of one, where it lies among the other heads.
struct HeadMatrix {
  Operand tensor;
  int64_t start;
  int stride, rows, width;

  __device__ bool has(int row, int column) const { return row < rows && column < width; }
  __device__ Place place(int row, int column) const {
    return {start + int64_t{row} * stride + column, std::min(width - column, int{pack_size})};
  }

  // A pack, or zeros outside the matrix.
  template <class Access>
  __device__ __forceinline__ typename Access::Raw load(int row, int column) const {
    return has(row, column) ? Access::load(tensor, place(row, column)) : typename Access::Raw{};
  }
};

// The four lanes of a row take a pack each from every 32 columns.
constexpr int span_columns = row_lanes * pack_size;
__device__ __forceinline__ int column_in_span(int span) { return span * span_columns + lane_in_row() * pack_size; }

// For 16-bit heads of up to `Width` columns in whole packs. A strip stays in registers.
template <class Half, int Width>
struct TensorCoreMath {
  static constexpr int width = Width, spans = Width / span_columns;
  static constexpr int threads = 128, block_rows = 64, tile_rows = 64, stages = 2, resident_blocks = 3;
  using Access = Packed<Half>;
  using Row = uint16_t[Width + pack_size];  // The padding puts the eight rows of an ldmatrix in different banks.
  struct StripRoom {};
  struct Strip {
    uint4 factors[Width / 16];
  };

  static __device__ __forceinline__ void copy_tile(Row* tile, const HeadMatrix& from, int first_row) {
    constexpr int packs = Width / pack_size;
    const int column = static_cast<int>(threadIdx.x % packs) * pack_size;
#pragma unroll
    for (int round = 0; round < tile_rows * packs / threads; ++round) {
      const int row = round * (threads / packs) + static_cast<int>(threadIdx.x / packs);
      const bool present = from.has(first_row + row, column);
      const int64_t index = present ? from.place(first_row + row, column).index : 0;
      copy_async(&tile[row][column], static_cast<const uint16_t*>(from.tensor.data) + index, present);
    }
  }
  static __device__ __forceinline__ void copy_quad(float4* to, const float4* from) { copy_async(to, from, true); }
  static __device__ __forceinline__ void finish_copies() { wait_for_copies(); }

  static __device__ __forceinline__ Strip load_strip(const HeadMatrix& from, int first_row, StripRoom& /*room*/) {
    uint4 packs[spans][2];
#pragma unroll
    for (int i = 0; i < 2 * spans; ++i) {
      packs[i / 2][i % 2] = from.load<Access>(first_row + row_in_block(i % 2), column_in_span(i / 2));
    }
    Strip strip;
#pragma unroll
    for (int span = 0; span < spans; ++span) {
      const uint4 upper = transposed(packs[span][0]), lower = transposed(packs[span][1]);
      strip.factors[2 * span] = {upper.x, lower.x, upper.y, lower.y};
      strip.factors[2 * span + 1] = {upper.z, lower.z, upper.w, lower.w};
    }
    return strip;
  }

  // strip rows'
  static __device__ __forceinline__ Square multiply(const Strip& strip, const Row* rows) {
    Square products;
#pragma unroll
    for (int k = 0; k < Width / 16; ++k) {
      const uint4 b = load_matrices(own_address(rows, k));
      mma<Half>(products.values[0], strip.factors[k], b.x, b.z);
      mma<Half>(products.values[1], strip.factors[k], b.y, b.w);
    }
    return products;
  }

  // sums += weights rows, with the weights rounded.
  static __device__ __forceinline__ void accumulate(Fragment<Width>& sums, const Square& weights, const Row* rows) {
    const uint4 a{pair(weights, 0, 0), pair(weights, 1, 0), pair(weights, 0, 1), pair(weights, 1, 1)};
#pragma unroll
    for (int n = 0; n < Width / 16; ++n) {
      const uint4 b = load_matrices_transposed(own_address(rows, n));
      mma<Half>(sums.values[2 * n], a, b.x, b.y);
      mma<Half>(sums.values[2 * n + 1], a, b.z, b.w);
    }
  }

  static __device__ __forceinline__ void store(const Fragment<Width>& sums, const HeadMatrix& to, int first_row) {
#pragma unroll
    for (int i = 0; i < 2 * spans; ++i) {
      const int own = i % 2, n = i / 2 * row_lanes, row = first_row + row_in_block(own), column = column_in_span(i / 2);
      const uint4 pack =
          transposed({pair(sums, own, n), pair(sums, own, n + 1), pair(sums, own, n + 2), pair(sums, own, n + 3)});
      if (!to.has(row, column)) continue;
      *reinterpret_cast<uint4*>(static_cast<uint16_t*>(to.tensor.data) + to.place(row, column).index) = pack;
    }
  }

 private:
  template <int Columns>
  static __device__ __forceinline__ uint32_t pair(const Fragment<Columns>& from, int row, int n) {
    return narrow_pair<Half>(from.at(row, 2 * n), from.at(row, 2 * n + 1));
  }

  // This lane's ldmatrix address for 16 rows by 16 columns. Its four matrices are the first eight columns of the first
  // and the last eight rows, then the last eight columns of each.
  static __device__ __forceinline__ const uint16_t* own_address(const Row* rows, int across) {
    return &rows[threadIdx.x % 16][16 * across + threadIdx.x % warp_lanes / 16 * 8];
  }

  // Word j of a row's lane t becomes word t of its lane j. That turns packs of 16 bytes into mma's layout, and back.
  static __device__ __forceinline__ uint4 transposed(uint4 words) {
    const auto trade = [](uint32_t& low, uint32_t& high, int mask) {
      const bool is_high = (lane_in_row() & mask) != 0;
      const uint32_t received = shuffle_xor(is_high ? low : high, mask);
      low = is_high ? received : low;
      high = is_high ? high : received;
    };
    trade(words.x, words.y, 1);
    trade(words.z, words.w, 1);
    trade(words.x, words.z, 2);
    trade(words.y, words.w, 2);
    return words;
  }
};

// For any type, any head of up to `Width` columns and any GPU. Strips lie in shared memory too, and with them the tiles
// must fit in sm_75's 64 KiB.
template <int Width>
struct PlainMath {
  static constexpr int width = Width, spans = Width / span_columns;
  static constexpr int block_rows = 4096 / Width, threads = 2 * block_rows, tile_rows = block_rows / 2;
  static constexpr int stages = 1, resident_blocks = 1;
  struct Access : Ragged {
    static __device__ __forceinline__ Raw load(const Operand& tensor, Place place) { return load_pack(tensor, place); }
  };
  // Of each span, the first halves of the four packs and then the second. With the padding, no reads share a bank.
  using Row = float4[Width / 4 + 1];
  using StripRoom = Row[block_rows];
  using Strip = const Row*;

  static __device__ __forceinline__ void copy_tile(Row* tile, const HeadMatrix& from, int first_row,
                                                   int rows = tile_rows) {
    constexpr int packs = Width / pack_size;
    const int pack = static_cast<int>(threadIdx.x % packs), quad = pack + pack / row_lanes * row_lanes;
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x / packs); row < rows; row += threads / packs) {
      const Float8 v = from.load<Access>(first_row + row, pack * pack_size);
      tile[row][quad] = float4{v[0], v[1], v[2], v[3]};
      tile[row][quad + row_lanes] = float4{v[4], v[5], v[6], v[7]};
    }
  }
  static __device__ __forceinline__ void copy_quad(float4* to, const float4* from) { *to = *from; }
  static __device__ __forceinline__ void finish_copies() {}

  // It may be used after a barrier.
  static __device__ __forceinline__ Strip load_strip(const HeadMatrix& from, int first_row, StripRoom& room) {
    copy_tile(room, from, first_row, block_rows);
    return room + row_in_block(0);
  }

  static __device__ __forceinline__ Square multiply(Strip strip, const Row* rows) {
    Square products;
#pragma unroll 2
    for (int quad = 0; quad < Width / 4; ++quad) {
      const float4 own[] = {strip[0][quad], strip[8][quad]};
#pragma unroll
      for (int i = 0; i < Square::per_row; ++i) {
        const float4 b = rows[column_in_square(i)][quad];
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          const float4 a = own[row];
          products.at(row, i) += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
        }
      }
    }
    return products;
  }

  // A lane takes its rows' weights from each of the four lanes in turn.
  static __device__ __forceinline__ void accumulate(Fragment<Width>& sums, const Square& weights, const Row* rows) {
#pragma unroll 1
    for (int turn = 0; turn < row_lanes; ++turn) {
#pragma unroll
      for (int i = 0; i < Square::per_row; ++i) {
        const float upper = shuffle_xor(weights.at(0, i), turn), lower = shuffle_xor(weights.at(1, i), turn);
        const float4* quads = rows[column_in_square(i, lane_in_row() ^ turn)] + lane_in_row();
#pragma unroll
        for (int n = 0; n < Width / 16; ++n) {
          const float4 quad = quads[n * row_lanes];
          const float b[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            sums.at(0, 4 * n + j) += upper * b[j];
            sums.at(1, 4 * n + j) += lower * b[j];
          }
        }
      }
    }
  }

  static __device__ __forceinline__ void store(const Fragment<Width>& sums, const HeadMatrix& to, int first_row) {
#pragma unroll
    for (int i = 0; i < 2 * spans; ++i) {
      const int row = first_row + row_in_block(i % 2), column = column_in_span(i / 2);
      if (!to.has(row, column)) continue;
      Float8 pack;
#pragma unroll
      for (int j = 0; j < pack_size; ++j) pack[j] = sums.at(i % 2, i / 2 * pack_size + j);
      store_pack(Out{to.tensor}, to.place(row, column), pack);
    }
  }
};

}  // namespace tacit::cuda
