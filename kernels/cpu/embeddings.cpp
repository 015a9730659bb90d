// Rows of a class table, which are copies, and the hardest pairs of a batch, which is bound by reads of the cache.
#include "kernels/ops/embeddings.h"

#include <cmath>

#include "kernels/cpu/threads.h"
#include "kernels/scalars.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/embeddings.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// Threads share the columns, as rows may repeat.
void add_to_rows(const op::AddToRows& op, void* /*scratch*/) {
  if (!is_enabled<float>(op.enabled)) return;
  const int64_t width = op.part.width;
  parallel_runs(width, round_up(ceil_div(item_elements, op.rows), 64), [&](int64_t begin, int64_t end) {
    for (int64_t i = 0; i < op.rows; ++i) {
      const int64_t row = op.part.row_of(op.labels.as<int32_t>()[i]);
      if (row < 0) continue;
      const float* x = op.x.as<float>() + i * width;
      float* sums = op.table.as<float>() + row * width;
      for_each_vector(begin, end, [=](int64_t k, auto n) { add_to(sums + k, load(x + k, n), n); });
    }
  });
}

// From differences, which unlike products keep their digits for close rows.
float squared_distance(const float* a, const float* b, int64_t width) {
  Vec sum = zeros();
  for_each_vector(0, width, [&](int64_t k, auto n) {
    const Vec difference = load(a + k, n) - load(b + k, n);
    sum = hn::MulAdd(difference, difference, sum);
  });
  return sum_of_lanes(sum);
}

// Fuses the distances, their masks and both choices, so no matrix of distances is stored.
void hardest_pairs(const op::HardestPairs& op, void* /*scratch*/) {
  const float* x = op.x.as<float>();
  const int32_t* labels = op.labels.as<int32_t>();
  parallel_rows(op.anchors, op.rows * op.width, [&](int64_t i) {
    const int64_t anchor = op.first + i;
    int64_t hardest[2] = {anchor, anchor};
    float hardness[2] = {-INFINITY, -INFINITY};
    for (int64_t row = 0; row < op.rows; ++row) {
      const int side = labels[row] == labels[anchor] ? 0 : 1;
      const float own = (side == 0 ? 1 : -1) * squared_distance(x + row * op.width, x + anchor * op.width, op.width);
      if (row != anchor && own > hardness[side]) {
        hardness[side] = own;
        hardest[side] = row;
      }
    }
    for (int side = 0; side < 2; ++side) {
      op.index.as<int32_t>()[side * op.anchors + i] = static_cast<int32_t>(hardest[side]);
      op.found.as<float>()[side * op.anchors + i] = hardest[side] != anchor ? 1 : 0;
    }
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(AddToRows, add_to_rows)
TACIT_DISPATCH(HardestPairs, hardest_pairs)

void run(const op::LookUpRows& op, void* /*scratch*/) {
  const int64_t width = op.part.width;
  parallel_rows(op.rows, width, [&](int64_t i) {
    float* y = op.y.as<float>() + i * width;
    if (const int64_t row = op.part.row_of(op.labels.as<int32_t>()[i]); row >= 0) {
      std::copy_n(op.table.as<float>() + row * width, width, y);
    } else {
      std::fill_n(y, width, 0.F);
    }
  });
}

}  // namespace tacit::cpu
#endif
