#include "kernels/cpu/gemm.h"

#include <bit>
#include <tuple>

#include "kernels/cpu/grid.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/threads.h"
#include "kernels/ops/plain.h"

namespace tacit::cpu {
namespace {

constexpr int64_t slice_columns = 2 * column_cut;  // Their sums are finished together, while they are in the cache.
constexpr int64_t row_grain = 12;                  // Whole tiles of four rows or of six.

// One thread's memory.
struct Buffers {
  Word *a, *b;
  float* sums;
  std::byte* staging;
};

struct BufferSizes {
  int64_t a, b, sums, staging;

  Buffers take(Scratch& scratch) const {
    return {scratch.take<Word>(a), scratch.take<Word>(b), scratch.take<float>(sums), scratch.take<std::byte>(staging)};
  }
  size_t bytes() const {
    Scratch counted(nullptr);
    take(counted);
    return counted.bytes();
  }
  Buffers own(void* memory) const {
    Scratch scratch(static_cast<std::byte*>(memory) + thread_index() * bytes());
    return take(scratch);
  }
};

// A block of rows stays packed in the second-level cache while the weights pass it.
class Layer {
 public:
  explicit Layer(const LayerProduct& p)
      : p_(p),
        step_(p.multiplier.block_depth(p.x.columns)),
        in_place_(p.y.dtype == DType::f32 && !p.y.lattice && p.outputs % column_grain == 0),
        keeps_sums_(!in_place_ && step_ < p.x.columns),
        weights_stay_(packed_words(p.multiplier, p.x.columns, p.outputs) <= 48 << 10) {
    // Threads share out the rows, and the columns too if the rows are few.
    const int64_t threads = thread_count(), most_rows = p.multiplier.sizes.most_rows;
    const int64_t blocks = ceil_div(p.x.rows, most_rows);
    const int64_t widest = blocks < 4 * threads ? 2 * slice_columns : keeps_sums_ ? 4 * slice_columns : p.outputs;
    width_ = round_up(ceil_div(p.outputs, ceil_div(p.outputs, widest)), column_cut);
    across_ = ceil_div(p.outputs, width_);
    // Moments are summed by blocks and parts, which must then follow from the shape alone.
    blocks_ = std::min(ceil_div(p.x.rows, row_grain), round_up(blocks, p.moments ? 2 : ceil_div(threads, across_)));
    parts_ = std::min(blocks_, p.moments ? 64 : ceil_div(16 * threads, across_));
    sums_stride_ = odd_lines(keeps_sums_ ? width_ : slice_columns);
    const int64_t rows = std::min(most_rows, p.x.rows);
    sizes_ = {.a = p.multiplier.a_words(rows, step_),
              .sums = in_place_ ? 0 : rows * sums_stride_,
              .staging = p.x.staging_bytes(rows, step_)};
  }

  size_t bytes() const {
    return moment_floats() * sizeof(float) + std::min<int64_t>(thread_count(), parts_ * across_) * sizes_.bytes();
  }

  void run(void* scratch) const {
    auto* moments = static_cast<float*>(scratch);
    parallel_for(parts_ * across_, [&](int64_t item) {
      const int64_t part = item / across_, column = item % across_ * width_;
      for (int64_t block = blocks_ * part / parts_; block < blocks_ * (part + 1) / parts_; ++block) {
        const int64_t row = start_of(block);
        multiply_rows(row, start_of(block + 1) - row, column, std::min(p_.outputs, column + width_),
                      sizes_.own(moments + moment_floats()), moments_of(part, row, moments));
      }
    });
    if (p_.moments) merge_moments(moments);
  }

 private:
  int64_t start_of(int64_t block) const {
    return std::min(p_.x.rows, ceil_div(p_.x.rows, row_grain) * block / blocks_ * row_grain);
  }
  int64_t start_of_part(int64_t part) const { return start_of(blocks_ * part / parts_); }

  int64_t moment_floats() const { return p_.moments ? parts_ * 2 * round_up(p_.outputs, column_grain) : 0; }

  // Of a part's rows before `end`.
  RunningMoments moments_of(int64_t part, int64_t end, float* all) const {
    const int64_t size = moment_floats() / parts_;
    return {end - start_of_part(part), all + part * size, all + part * size + size / 2};
  }

  void merge_moments(float* all) const {
    const RunningMoments total = moments_of(0, 0, all);
    for (int64_t part = 1; part < parts_; ++part) {
      const RunningMoments more = moments_of(part, start_of_part(part + 1), all);
      const auto before = static_cast<float>(start_of_part(part));
      const float share = static_cast<float>(more.rows) / static_cast<float>(start_of_part(part + 1));
      for (int64_t c = 0; c < p_.outputs; ++c) {
        const float gap = more.means[c] - total.means[c];
        total.means[c] += gap * share;
        total.squares[c] += more.squares[c] + gap * gap * share * before;
      }
    }
    float* variances = std::copy_n(total.means, p_.outputs, p_.moments.value_or(nullptr));
    for (int64_t c = 0; c < p_.outputs; ++c) variances[c] = total.squares[c] / static_cast<float>(p_.x.rows);
  }

  std::span<const std::byte> reach_of_y(int64_t row, int64_t rows) const {
    const auto line = static_cast<int64_t>(p_.y.lattice ? 0 : p_.outputs * size_of(p_.y.dtype));
    if (rows * line > 256 << 10) return {};  // It would push the packed rows out of the cache.
    return clipped(static_cast<const std::byte*>(p_.y.y), p_.x.rows * line, row * line, rows * line);
  }

  void multiply_rows(int64_t row, int64_t rows, int64_t begin, int64_t end, const Buffers& own,
                     const RunningMoments& moments) const {
    const Multiplier& multiplier = p_.multiplier;
    const int64_t inputs = p_.x.columns, all_words = packed_words(multiplier, inputs, p_.outputs);
    const int64_t turns = ceil_div(inputs, step_) * ceil_div(end - begin, slice_columns);
    const auto next_x = p_.x.reach(row + rows, rows), next_y = reach_of_y(row + rows, rows);
    auto* stored = static_cast<float*>(p_.y.product ? p_.y.product : p_.y.y);
    int64_t turn = 0, weights = 0;
    for (int64_t k = 0; k < inputs; k += step_, weights += multiplier.b_words(step_, p_.outputs)) {
      const int64_t depth = std::min(step_, inputs - k);
      const PackedRows a = multiplier.pack_a(p_.x.block(row, rows, k, depth, own.staging), rows, depth, own.a);
      for (int64_t column = begin; column < end; column += slice_columns, ++turn) {
        const int64_t columns = std::min(slice_columns, end - column), stride = in_place_ ? p_.y.stride : sums_stride_;
        const int64_t b = weights + multiplier.b_words(depth, column), b_size = multiplier.b_words(depth, columns);
        const auto next_weights = clipped(p_.weights, all_words, b + b_size, b_size);
        float* sums = in_place_ ? stored + row * stride + column : own.sums + (keeps_sums_ ? column - begin : 0);
        multiplier.multiply(
            {.rows = rows,
             .columns = columns,
             .depth = depth,
             .a = a,
             .b = p_.weights + b,
             .c = sums,
             .c_stride = stride,
             .add = k > 0,
             .prefetch = {share(next_x, turn, turns), weights_stay_ ? share(next_y, turn, turns) : next_weights,
                          weights_stay_ ? next_weights.first(0) : share(next_y, turn, turns)}});
        if (k + depth < inputs) continue;
        if (p_.moments) {
          RunningMoments{moments.rows, moments.means + column, moments.squares + column}.add(sums, stride, rows,
                                                                                             columns, p_.y.dtype);
        }
        p_.y.finish(sums, stride, row, rows, column, columns);
      }
    }
  }

  const LayerProduct& p_;
  int64_t step_;
  bool in_place_;    // Whether the sums are made where they will stay.
  bool keeps_sums_;  // Whether those of all an item's columns wait for the next block of inputs.
  bool weights_stay_;
  int64_t width_, across_, blocks_, parts_, sums_stride_;
  BufferSizes sizes_;
};

// An item is a block of y and a part of the sum, and packs its own factors. The parts depend on the shape alone.
class Outer {
 public:
  explicit Outer(const OuterProducts& p)
      : p_(p),
        m_(p.a.columns),
        n_(p.b.columns),
        stride_(round_up(n_, column_grain)),
        parts_(static_cast<int64_t>(std::bit_floor(
            static_cast<uint64_t>(std::clamp<int64_t>(std::min(p.a.rows / 2048, (2 << 20) / (m_ * stride_)), 1, 32))))),
        step_(p.multiplier.block_depth(ceil_div(p.a.rows, parts_))),
        steps_(ceil_div(p.a.rows, step_)),
        spare_(parts_ == 1 && stride_ == n_ ? 0 : parts_ + (stride_ == n_ ? 0 : 1)) {
    choose_blocks();
    const int64_t rows = std::min(height_, p.multiplier.sizes.most_rows);
    sizes_ = {.a = p.multiplier.a_words(rows, step_),
              .b = p.multiplier.b_words(step_, width_),
              .staging = p.b.staging_bytes(step_, width_)};
  }

  size_t bytes() const {
    return spare_ * m_ * stride_ * sizeof(float) + std::min<int64_t>(thread_count(), parts_ * blocks_) * sizes_.bytes();
  }

  void run(void* scratch) const {
    const int64_t size = m_ * stride_, across = ceil_div(n_, width_);
    float* spare = static_cast<float*>(scratch);
    parallel_for(parts_ * blocks_, [&](int64_t item) {
      const int64_t part = item / blocks_, block = item % blocks_;
      sum_block(part, block / across * height_, block % across * width_, spare_ > 0 ? spare + part * size : p_.y,
                sizes_.own(spare + spare_ * size));
    });
    if (spare_ == 0) return;
    float* total = stride_ == n_ ? p_.y : spare + parts_ * size;
    cpu::run(op::Reduce{op::Reduce::Kind::sum, 1, parts_, size, {{spare, DType::f32}}, {{total, DType::f32}}}, nullptr);
    Result{p_.y, DType::f32, n_}.finish(total, stride_, 0, m_, 0, n_);
  }

 private:
  // Small blocks keep all threads busy, and large ones pack less.
  void choose_blocks() {
    constexpr int64_t highest = 1024, widest = 512, multiply_adds_per_packed = 24;
    const int64_t threads = thread_count(), fewest_down = ceil_div(m_, highest), fewest_across = ceil_div(n_, widest);
    int64_t least_time = INT64_MAX;
    for (int64_t down = fewest_down; down < fewest_down + threads; ++down) {
      for (int64_t over = fewest_across; over < fewest_across + ceil_div(threads, down - fewest_down + 1); ++over) {
        const int64_t height = round_up(ceil_div(m_, down), 16), width = round_up(ceil_div(n_, over), column_cut);
        const int64_t blocks = ceil_div(m_, height) * ceil_div(n_, width);
        const int64_t time =
            ceil_div(parts_ * blocks, threads) * (height * width + multiply_adds_per_packed * (height + width));
        if (time < least_time) std::tie(least_time, height_, width_, blocks_) = std::tuple(time, height, width, blocks);
      }
    }
  }

  void sum_block(int64_t part, int64_t top, int64_t left, float* y, const Buffers& own) const {
    const Multiplier& multiplier = p_.multiplier;
    const int64_t bottom = std::min(m_, top + height_), columns = std::min(width_, n_ - left);
    const int64_t first = steps_ * part / parts_ * step_, most_rows = multiplier.sizes.most_rows;
    const int64_t end = std::min(p_.a.rows, steps_ * (part + 1) / parts_ * step_);
    for (int64_t k = first; k < end; k += step_) {
      const int64_t depth = std::min(step_, end - k);
      // A block's columns cannot be prefetched alone, and with many blocks whole rows are too wasteful.
      const auto next_a = p_.a.reach(k + depth, m_ <= 4 * height_ ? depth : 0);
      const auto next_b = p_.b.reach(k + depth, n_ <= 4 * width_ || p_.b.patches ? depth : 0);
      multiplier.pack_b(p_.b.block(k, depth, left, columns, own.staging), depth, columns, own.b);
      for (int64_t row = top; row < bottom; row += most_rows) {
        const int64_t rows = std::min(most_rows, bottom - row);
        const int64_t turn = (row - top) / most_rows, turns = ceil_div(bottom - top, most_rows);
        Factor a = p_.a.block(k, depth, row, rows, nullptr);
        a.transposed = true;
        multiplier.multiply({.rows = rows,
                             .columns = columns,
                             .depth = depth,
                             .a = multiplier.pack_a(a, rows, depth, own.a),
                             .b = own.b,
                             .c = y + row * stride_ + left,
                             .c_stride = stride_,
                             .add = k > first,
                             .prefetch = {share(next_a, turn, turns), share(next_b, turn, turns)}});
      }
    }
  }

  const OuterProducts& p_;
  int64_t m_, n_, stride_, parts_, step_, steps_;
  int64_t spare_;  // Arrays of [m, stride] in the scratch: the parts, and their total if that is wider than y.
  int64_t height_ = 0, width_ = 0, blocks_ = 0;
  BufferSizes sizes_;
};

}  // namespace

int64_t packed_words(const Multiplier& multiplier, int64_t inputs, int64_t outputs) {
  const int64_t step = multiplier.block_depth(inputs), whole = (inputs - 1) / step;
  return whole * multiplier.b_words(step, outputs) + multiplier.b_words(inputs - whole * step, outputs);
}

void pack_weights(const Multiplier& multiplier, const Factor& weights, int64_t inputs, int64_t outputs, Word* packed) {
  const int64_t step = multiplier.block_depth(inputs), width = 2 * slice_columns, across = ceil_div(outputs, width);
  parallel_for(ceil_div(inputs, step) * across, [&](int64_t item) {
    const int64_t k = item / across * step, depth = std::min(step, inputs - k), column = item % across * width;
    const int64_t offset = weights.transposed ? column * weights.stride + k : k * weights.stride + column;
    Factor block = weights;
    block.data = weights.as<std::byte>() + offset * size_of(weights.dtype);
    multiplier.pack_b(block, depth, std::min(width, outputs - column),
                      packed + item / across * multiplier.b_words(step, outputs) + multiplier.b_words(depth, column));
  });
}

size_t LayerProduct::scratch_bytes() const { return Layer(*this).bytes(); }
void LayerProduct::run(void* scratch) const { Layer(*this).run(scratch); }

size_t OuterProducts::scratch_bytes() const { return Outer(*this).bytes(); }
void OuterProducts::run(void* scratch) const { Outer(*this).run(scratch); }

}  // namespace tacit::cpu
