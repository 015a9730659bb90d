// Selecting from a block of scores. Both ops are bound by reading it, as nearly every vector of scores fails one
// comparison with the worst of its row's list.
#include "kernels/ops/neighbours.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <span>

#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/neighbours.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

using op::Scored;

// Calls visit(column, score) for a row's scores that reach `floor`. If `visit` raises it, a few more may come.
template <class Visit>
HWY_INLINE void scan_row(const op::ScoreBlock& block, int64_t row, const float& floor, const Visit& visit) {
  const float* scores = block.scores.as<float>() + row * block.columns;
  const int64_t count = block.range.as<int32_t>()[1];
  int64_t begin = 0;
  for (; begin + 32 <= count; begin += 32) {
    const Vec least = splat(floor);
    uint32_t reaching = 0;
    TACIT_UNROLL for (int64_t i = 0; i < 32; i += lanes) {
      uint64_t bits = 0;
      hn::StoreMaskBits(floats, load(scores + begin + i) >= least, reinterpret_cast<uint8_t*>(&bits));
      reaching |= bits << i;
    }
    for (; reaching != 0; reaching &= reaching - 1) {
      const int64_t column = begin + std::countr_zero(reaching);
      visit(column, scores[column]);
    }
  }
  for (; begin < count; ++begin) {
    if (scores[begin] >= floor) visit(begin, scores[begin]);
  }
}

bool shares_label(const op::ScoreBlock& block, int64_t row, int64_t column) {
  return block.row_labels.as<int32_t>()[row] == block.column_labels.as<int32_t>()[column];
}

// In place, from the back. Both lists are in order, and the k best stay.
void merge_into(float* best, int32_t* index, int64_t k, std::span<const Scored> found) {
  int64_t end = k;  // The entries before it have not moved.
  for (int64_t i = std::ssize(found) - 1; i >= 0; --i) {
    int64_t place = std::lower_bound(best, best + end, found[i].score, std::greater()) - best;
    while (place < end && !found[i].beats({best[place], index[place]})) ++place;
    if (const int64_t moved = std::min(end, k - i - 1) - place; moved > 0) {
      std::memmove(best + place + i + 1, best + place, moved * sizeof(float));
      std::memmove(index + place + i + 1, index + place, moved * sizeof(int32_t));
    }
    end = place;
    if (place + i >= k) continue;
    best[place + i] = found[i].score;
    index[place + i] = found[i].index;
  }
}

// `found` has room for 2 k. Each time that it fills, its better half stays, and raises the floor.
void top_k_of_row(const op::TopK& op, int64_t row, Scored* found) {
  const int64_t k = op.k;
  const int32_t first = op.block.range.as<int32_t>()[0];
  float* best = op.best.as<float>() + row * k;
  int32_t* index = op.index.as<int32_t>() + row * k;
  if (first == 0) {
    std::fill_n(best, k, Scored().score);
    std::fill_n(index, k, Scored().index);
  }
  const auto beats = [](const Scored& a, const Scored& b) { return a.beats(b); };
  int64_t count = 0;
  float floor = best[k - 1];
  scan_row(op.block, row, floor, [&](int64_t column, float score) {
    if (op.block.row_labels && !shares_label(op.block, row, column)) return;
    found[count++] = {score, static_cast<int32_t>(first + column)};
    if (count < 2 * k) return;
    std::nth_element(found, found + k - 1, found + count, beats);
    count = k;
    floor = found[k - 1].score;
  });
  if (count > k) std::nth_element(found, found + k, found + count, beats);
  count = std::min(count, k);
  std::sort(found, found + count, beats);
  merge_into(best, index, k, {found, found + count});
}

void top_k(const op::TopK& op, void* scratch) {
  parallel_rows(op.block.rows, op.block.columns,
                [&](int64_t row) { top_k_of_row(op, row, static_cast<Scored*>(scratch) + thread_index() * 2 * op.k); });
}

void count_rivals(const op::CountRivals& op, void* /*scratch*/) {
  parallel_rows(op.block.rows, op.block.columns, [&](int64_t row) {
    const float* best = op.best.as<float>() + row * op.k;
    const int32_t* index = op.index.as<int32_t>() + row * op.k;
    int32_t* counts = op.counts.as<int32_t>() + row * op.k;
    if (op.block.range.as<int32_t>()[0] == 0) std::fill_n(counts, op.k, 0);
    const int64_t filled = std::partition_point(index, index + op.k, [](int32_t each) { return each >= 0; }) - index;
    if (filled == 0) return;
    scan_row(op.block, row, best[filled - 1], [&](int64_t column, float score) {
      if (!shares_label(op.block, row, column))
        ++counts[std::lower_bound(best, best + filled, score, std::greater()) - best];
    });
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(TopK, top_k)
TACIT_DISPATCH(CountRivals, count_rivals)

size_t scratch_bytes(const op::TopK& op) { return thread_count() * 2 * op.k * sizeof(op::Scored); }

}  // namespace tacit::cpu
#endif
