// Selecting from a block of scores. Both ops are bound by reading it, as nearly every vector of scores fails one
// comparison with the worst of its row's list.
#include "kernels/neighbours.h"

#include <algorithm>
#include <functional>
#include <span>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/neighbours.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

using op::Scored;

// Calls visit(column, score) for a row's scores that reach `floor`, which `visit` may raise.
template <class Visit>
HWY_INLINE void scan_row(const op::ScoreBlock& block, int64_t row, const float& floor, const Visit& visit) {
  const float* scores = block.scores.as<float>() + row * block.columns;
  for_each_vector(0, block.range.as<int32_t>()[1], [&](int64_t begin, auto n) {
    if (HWY_LIKELY(hn::AllFalse(floats, load(scores + begin, n) >= splat(floor)))) return;
    for (int64_t column = begin; column < begin + n; ++column) {
      if (scores[column] >= floor) visit(column, scores[column]);
    }
  });
}

bool shares_label(const op::ScoreBlock& block, int64_t row, int64_t column) {
  return block.row_labels.as<int32_t>()[row] == block.column_labels.as<int32_t>()[column];
}

// In place, from the back. Both lists are in order, and the k best stay.
void merge_into(float* best, int32_t* index, int64_t k, std::span<const Scored> found) {
  int64_t from = k - 1;
  for (int64_t left = std::ssize(found); left > 0;) {
    const int64_t to = from + left;
    const bool moves = from >= 0 && found[left - 1].beats({best[from], index[from]});
    const Scored worst = moves ? Scored{best[from], index[from]} : found[left - 1];
    --(moves ? from : left);
    if (to >= k) continue;
    best[to] = worst.score;
    index[to] = worst.index;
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
