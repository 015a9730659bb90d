// Attention fuses both products with an online softmax, and its gradient computes the scores again, so they never leave
// the registers. A block keeps some rows of one head while the rows that they meet go by in tiles. Bound by reads of
// shared memory.
//
// The gradient takes two kernels: one keeps queries and sums dQ, and one keeps keys and sums dK and dV. That costs
// seven products for five, but no two blocks add to the same row, so the bits depend on neither the batch nor the GPU's
// size.
#include "kernels/cuda/attention_math.cuh"
#include "kernels/ops/attention.h"

namespace tacit::cuda {
namespace {

constexpr float log2_e = 1.44269504F, ln_2 = 0.693147181F;

// What the gradient needs of a query besides its rows. Past the last query, they make every weight 0.
struct alignas(8) QueryNotes {
  float log2_sum = INFINITY;
  float delta = 0;  // dy . y
};
constexpr int notes_padding = 64;  // Each head's notes are whole tiles.

// An AttentionShape in 32 bits, for the divisions. Only offsets need 64.
struct Problem {
  int tokens, queries, heads, width;
  int blocks_per_head;
  float scale, log2_scale;  // 1 / sqrt(width), and log2(e) times that
};

// The head that a block works on, and its first row. A head's blocks are neighbours, and share its tiles in the cache.
template <class Math>
class Head {
 public:
  __device__ explicit Head(const Problem& p)
      : first_row(static_cast<int>(blockIdx.x % p.blocks_per_head) * Math::block_rows),
        p_(p),
        number_(blockIdx.x / p.blocks_per_head),
        image_(number_ / p.heads),
        column_(static_cast<int>(number_ % p.heads) * p.width) {}

  // `part` is 0, 1 or 2, for q, k or v.
  __device__ HeadMatrix in_qkv(const Operand& qkv, int part, int rows) const {
    const int dim = p_.heads * p_.width;
    return {qkv, (int64_t{image_} * p_.tokens * 3 + part) * dim + column_, 3 * dim, rows, p_.width};
  }
  __device__ HeadMatrix in_y(const Operand& y) const {
    const int dim = p_.heads * p_.width;
    return {y, int64_t{image_} * p_.queries * dim + column_, dim, p_.queries, p_.width};
  }
  __device__ int64_t first_log_sum() const { return int64_t{number_} * p_.queries; }
  __device__ int64_t first_note() const { return number_ * round_up(p_.queries, notes_padding); }

  // Whether this warp's strip lies past the last of so many rows.
  __device__ bool is_idle(int rows) const { return first_row + first_row_of_strip() >= rows; }

  const int first_row;

 private:
  Problem p_;
  unsigned number_, image_;
  int column_;
};

template <class Math>
struct alignas(16) Tile {
  typename Math::Row first[Math::tile_rows], second[Math::tile_rows];
  QueryNotes notes[Math::tile_rows];
};

template <class Math, int Strips>
struct AttentionShared {
  Tile<Math> tiles[Math::stages];
  typename Math::StripRoom rooms[Strips];
};

// Brings two matrices through shared memory, and with them any notes. Rows and columns past their ends are zeros.
// The first tile starts on its way at once. With two stages, each later one arrives during the work on the one before.
template <class Math>
class TileStream {
 public:
  __device__ __forceinline__ TileStream(Tile<Math>* tiles, const HeadMatrix& first, const HeadMatrix& second,
                                        const QueryNotes* notes = nullptr)
      : tiles_(tiles), first_(first), second_(second), notes_(notes) {
    copy(tiles_[0], 0);
  }

  // Calls use(tile, how many of its rows exist). The whole block takes part.
  template <class Use>
  __device__ __forceinline__ void for_each(Use use) const {
    for (int row = 0, stage = 0; row < first_.rows; row += Math::tile_rows, stage ^= Math::stages - 1) {
      Math::finish_copies();
      __syncthreads();  // This tile is whole, and every warp has left the other.
      const int remaining = first_.rows - row;
      const bool more = remaining > Math::tile_rows;
      if (Math::stages == 2 && more) copy(tiles_[stage ^ 1], row + Math::tile_rows);
      use(tiles_[stage], more ? Math::tile_rows : remaining);
      if (Math::stages == 1 && more) {
        __syncthreads();
        copy(tiles_[0], row + Math::tile_rows);
      }
    }
  }

 private:
  __device__ __forceinline__ void copy(Tile<Math>& tile, int row) const {
    Math::copy_tile(tile.first, first_, row);
    Math::copy_tile(tile.second, second_, row);
    if (notes_ == nullptr) return;
    if (threadIdx.x >= Math::tile_rows / 2) return;
    Math::copy_quad(reinterpret_cast<float4*>(tile.notes) + threadIdx.x,
                    reinterpret_cast<const float4*>(notes_ + row) + threadIdx.x);
  }

  Tile<Math>* tiles_;
  HeadMatrix first_, second_;
  const QueryNotes* notes_;
};

// A strip's softmax so far, in base 2. A weight is exp2(score - shift), where the shift is the row's largest score.
template <class Math>
struct OnlineSoftmax {
  float shift[2] = {-INFINITY, -INFINITY};
  float total[2] = {};  // Of this lane's weights alone.
  Fragment<Math::width> weighted;

  // Takes in `Squares` times 16 keys of a tile, from `first`. Of those `keys` exist, and at least one.
  template <int Squares>
  __device__ __forceinline__ void absorb(const typename Math::Strip& q, const Tile<Math>& tile, int first, int keys,
                                         float log2_scale) {
    Square scores[Squares];
#pragma unroll
    for (int s = 0; s < Squares; ++s) scores[s] = Math::multiply(q, tile.first + first + s * strip_rows);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float most = -INFINITY;
#pragma unroll
      for (int i = 0; i < Squares * Square::per_row; ++i) {
        float& product = scores[i / Square::per_row].at(row, i % Square::per_row);
        if (Squares == 1 && column_in_square(i) >= keys) product = -INFINITY;
        most = fmaxf(most, product);
      }
      most = fmaxf(shift[row], warp_reduce<row_lanes>(most, Larger{}) * log2_scale);
      const float rescale = fast_exp2(shift[row] - most);
      shift[row] = most;
      total[row] *= rescale;
      weighted.scale_row(row, rescale);
#pragma unroll
      for (int i = 0; i < Squares * Square::per_row; ++i) {
        float& product = scores[i / Square::per_row].at(row, i % Square::per_row);
        product = fast_exp2(fmaf(product, log2_scale, -most));
        total[row] += product;
      }
    }
#pragma unroll
    for (int s = 0; s < Squares; ++s) Math::accumulate(weighted, scores[s], tile.second + first + s * strip_rows);
  }
};

template <class Math>
__global__ void __launch_bounds__(Math::threads, Math::resident_blocks) attend(op::Attention op, Problem p) {
  auto& shared = *shared_memory<AttentionShared<Math, 1>>();
  const Head<Math> head(p);
  const TileStream<Math> stream(shared.tiles, head.in_qkv(op.qkv, 1, p.tokens), head.in_qkv(op.qkv, 2, p.tokens));
  const auto q = Math::load_strip(head.in_qkv(op.qkv, 0, p.queries), head.first_row, shared.rooms[0]);
  OnlineSoftmax<Math> softmax;
  stream.for_each([&](const Tile<Math>& tile, int keys) {
    constexpr int squares = Math::tile_rows / strip_rows;
    if (head.is_idle(p.queries)) return;
    if (squares > 1 && keys == Math::tile_rows) return softmax.template absorb<squares>(q, tile, 0, keys, p.log2_scale);
#pragma unroll 1
    for (int key = 0; key < keys; key += strip_rows) softmax.template absorb<1>(q, tile, key, keys - key, p.log2_scale);
  });
  if (head.is_idle(p.queries)) return;

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float total = warp_reduce<row_lanes>(softmax.total[row], Add{});
    softmax.weighted.scale_row(row, 1 / total);
    const int query = head.first_row + row_in_block(row);
    if (op.log_sums && lane_in_row() == 0 && query < p.queries) {
      op.log_sums.as<float>()[head.first_log_sum() + query] = fmaf(softmax.shift[row], ln_2, logf(total));
    }
  }
  Math::store(softmax.weighted, head.in_y(op.y), head.first_row);
}

// Every lane of the query's row takes part, and gets the result.
template <class Math>
__device__ __forceinline__ QueryNotes notes_of(const op::AttentionGrad& op, const Head<Math>& head, int query) {
  using Access = typename Math::Access;
  const HeadMatrix y = head.in_y(op.y), dy = head.in_y(op.dy);
  QueryNotes notes;
  if (query < y.rows) notes.log2_sum = op.log_sums.as<float>()[head.first_log_sum() + query] * log2_e;
#pragma unroll(Access::whole ? Math::spans : 1)
  for (int span = 0; span < Math::spans; ++span) {
    const auto raw_y = y.load<Access>(query, column_in_span(span));
    const auto raw_dy = dy.load<Access>(query, column_in_span(span));
    const Float8 a = Access::widen(raw_y), b = Access::widen(raw_dy);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) notes.delta += a[i] * b[i];
  }
  notes.delta = warp_reduce<row_lanes>(notes.delta, Add{});
  return notes;
}

// Turns a product of q and k into its weight P, and that of dy and v into dS. The scale is left for the end, which in
// fp16 keeps small gradients from vanishing.
__device__ __forceinline__ void differentiate(float& score, float& slope, const QueryNotes& notes, float log2_scale) {
  score = fast_exp2(fmaf(score, log2_scale, -notes.log2_sum));
  slope = score * (slope - notes.delta);
}

template <class Math>
__device__ __forceinline__ void store_scaled(Fragment<Math::width>& sums, float scale, const HeadMatrix& to, int row) {
  sums.scale_row(0, scale);
  sums.scale_row(1, scale);
  Math::store(sums, to, row);
}

// Also leaves the queries' notes for the next kernel.
template <class Math>
__global__ void __launch_bounds__(Math::threads, Math::resident_blocks)
    sum_query_gradients(op::AttentionGrad op, Problem p, QueryNotes* all_notes) {
  auto& shared = *shared_memory<AttentionShared<Math, 2>>();
  const Head<Math> head(p);
  Fragment<Math::width> dq;
  if (head.first_row < p.queries) {
    const TileStream<Math> stream(shared.tiles, head.in_qkv(op.qkv, 1, p.tokens), head.in_qkv(op.qkv, 2, p.tokens));
    const auto q = Math::load_strip(head.in_qkv(op.qkv, 0, p.queries), head.first_row, shared.rooms[0]);
    const auto dy = Math::load_strip(head.in_y(op.dy), head.first_row, shared.rooms[1]);
    QueryNotes notes[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int query = head.first_row + row_in_block(row);
      notes[row] = notes_of(op, head, query);
      if (lane_in_row() == 0) all_notes[head.first_note() + query] = notes[row];
    }
    stream.for_each([&](const Tile<Math>& tile, int keys) {
      if (head.is_idle(p.queries)) return;
#pragma unroll(Math::stages)
      for (int key = 0; key < keys; key += strip_rows) {
        Square scores = Math::multiply(q, tile.first + key), slopes = Math::multiply(dy, tile.second + key);
#pragma unroll
        for (int i = 0; i < 2 * Square::per_row; ++i) {
          // A missing key's product of 0 may be far above the true ones, and its weight infinite.
          float& product = scores.at(i % 2, i / 2);
          if (key + column_in_square(i / 2) >= keys) product = -INFINITY;
          differentiate(product, slopes.at(i % 2, i / 2), notes[i % 2], p.log2_scale);
        }
        Math::accumulate(dq, slopes, tile.first + key);
      }
    });
  }
  store_scaled<Math>(dq, p.scale, head.in_qkv(op.dqkv, 0, p.tokens), head.first_row);
}

// Its squares are transposed: a row for each key, and a column for each query. With two strips and two sums, the
// registers of a third block would spill.
template <class Math>
__global__ void __launch_bounds__(Math::threads, 2)
    sum_key_gradients(op::AttentionGrad op, Problem p, const QueryNotes* all_notes) {
  auto& shared = *shared_memory<AttentionShared<Math, 2>>();
  const Head<Math> head(p);
  const TileStream<Math> stream(shared.tiles, head.in_qkv(op.qkv, 0, p.queries), head.in_y(op.dy),
                                all_notes + head.first_note());
  const auto k = Math::load_strip(head.in_qkv(op.qkv, 1, p.tokens), head.first_row, shared.rooms[0]);
  const auto v = Math::load_strip(head.in_qkv(op.qkv, 2, p.tokens), head.first_row, shared.rooms[1]);
  Fragment<Math::width> dk, dv;
  stream.for_each([&](const Tile<Math>& tile, int queries) {
    if (head.is_idle(p.tokens)) return;
#pragma unroll(Math::stages)
    for (int query = 0; query < queries; query += strip_rows) {
      Square scores = Math::multiply(k, tile.first + query), slopes = Math::multiply(v, tile.second + query);
#pragma unroll
      for (int i = 0; i < Square::per_row; ++i) {
        const QueryNotes notes = tile.notes[query + column_in_square(i)];
        differentiate(scores.at(0, i), slopes.at(0, i), notes, p.log2_scale);
        differentiate(scores.at(1, i), slopes.at(1, i), notes, p.log2_scale);
      }
      Math::accumulate(dv, scores, tile.second + query);
      Math::accumulate(dk, slopes, tile.first + query);
    }
  });
  store_scaled<Math>(dk, p.scale, head.in_qkv(op.dqkv, 1, p.tokens), head.first_row);
  Math::store(dv, head.in_qkv(op.dqkv, 2, p.tokens), head.first_row);
}

// Calls `use` with the math that suits the heads and the device.
template <class Use>
void with_math(DType dtype, int64_t width, const DeviceTraits& device, const Use& use) {
  static_assert(op::AttentionShape::widest_head == 128);
  if (width > 64) return use(PlainMath<128>{});
  if (!device.tensor_cores || !has_mma(device.compute_capability) || dtype == DType::f32 || width % pack_size != 0) {
    return use(PlainMath<64>{});
  }
  if (dtype == DType::bf16) return width > 32 ? use(TensorCoreMath<Bf16, 64>{}) : use(TensorCoreMath<Bf16, 32>{});
  return width > 32 ? use(TensorCoreMath<F16, 64>{}) : use(TensorCoreMath<F16, 32>{});
}

// Launches blocks for so many rows of every head, each of which keeps strips of `Strips` matrices.
template <class Math, int Strips, class Kernel, class Op, class... Notes>
void launch_over_rows(Kernel kernel, const Op& op, int64_t rows, const Launch& launch, Notes... notes) {
  static_assert(notes_padding % Math::block_rows == 0 && Math::block_rows % Math::tile_rows == 0);
  const op::AttentionShape& s = op.shape;
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  const int64_t blocks = ceil_div(rows, Math::block_rows);
  const float scale = 1 / sqrtf(static_cast<float>(s.head_width));
  const Problem problem{narrow(s.tokens),     narrow(s.queries), narrow(s.heads),
                        narrow(s.head_width), narrow(blocks),    scale,
                        scale * log2_e};
  const Grid grid{dim3(s.images * s.heads * blocks), dim3(Math::threads), sizeof(AttentionShared<Math, Strips>)};
  launch_kernel(kernel, grid, launch, op, problem, notes...);
}

}  // namespace

void run(const op::Attention& op, const Launch& launch) {
  with_math(op.qkv.dtype, op.shape.head_width, launch.device, [&](auto math) {
    using Math = decltype(math);
    launch_over_rows<Math, 1>(attend<Math>, op, op.shape.queries, launch);
  });
}

size_t scratch_bytes(const op::AttentionGrad& op, const DeviceTraits& /*device*/) {
  return op.shape.images * op.shape.heads * round_up(op.shape.queries, notes_padding) * sizeof(QueryNotes);
}

void run(const op::AttentionGrad& op, const Launch& launch) {
  auto* notes = static_cast<QueryNotes*>(launch.scratch);
  with_math(op.qkv.dtype, op.shape.head_width, launch.device, [&](auto math) {
    using Math = decltype(math);
    launch_over_rows<Math, 2>(sum_query_gradients<Math>, op, op.shape.tokens, launch, notes);
    launch_over_rows<Math, 2>(sum_key_gradients<Math>, op, op.shape.tokens, launch, notes);
  });
}

}  // namespace tacit::cuda
