// A Product in fp32. Bound by the multipliers. B is packed into panels of [depth, width], and A is read where it lies,
// unless it is transposed: its long strides would then crowd into a few sets of the cache.
#include "kernels/cpu/grid.h"
#include "kernels/cpu/multiplier.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/plain_multiplier.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void copy_to_panels(const T* b, int64_t stride, int64_t depth, int64_t columns, Word* packed) {
  constexpr int64_t together = 4;  // Rows, so that B is read along its lines and the writes stay near one another.
  for (int64_t first = 0; first < depth; first += together) {
    for (int64_t column = 0; column < columns; column += widest_panel) {
      const int64_t width = panel_from(column, columns), count = std::min(width, columns - column);
      for (int64_t k = first; k < std::min(depth, first + together); ++k) {
        const T* from = b + k * stride + column;
        Word* to = packed + column * depth + k * width;
        for_each_vector(0, count, [=](int64_t i, auto n) { store(load(from + i, n), to + i); });
      }
    }
  }
}

void pack_plain_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) {
  if (columns % column_grain != 0) {
    const int64_t last = columns / widest_panel * widest_panel;
    std::fill(packed + last * depth, packed + round_up(columns, column_grain) * depth, 0.F);
  }
  with_float_type(b.dtype, [&]<class T>(T) {
    if (!b.transposed) return copy_to_panels(b.as<T>(), b.stride, depth, columns, packed);
    for (int64_t column = 0; column < columns; column += widest_panel) {
      transpose(b.as<T>() + column * b.stride, b.stride, std::min(widest_panel, columns - column), depth,
                packed + column * depth, panel_from(column, columns));
    }
  });
}

PackedRows pack_plain_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) {
  if (!a.transposed || a.cached) return {a.as<float>(), a.stride, a.transposed};
  const int64_t stride = odd_lines(rows);
  for (int64_t k = 0; k < depth; ++k) {
    const float* from = a.as<float>() + k * a.stride;
    for_each_vector(0, rows, [=](int64_t i, auto n) { store(load(from + i, n), packed + k * stride + i); });
  }
  return {packed, stride, true};
}

void multiply_plain(const Block& block) { multiply_block(block, Words::fp32, block.depth, block.depth, nullptr); }

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {
namespace {

HWY_EXPORT(pack_plain_a);
HWY_EXPORT(pack_plain_b);
HWY_EXPORT(multiply_plain);

struct PlainMultiplier final : Multiplier {
  PlainMultiplier() : Multiplier({.most_rows = 96, .most_depth = 384, .group = 1}) {}

  int64_t a_words(int64_t rows, int64_t depth) const override { return odd_lines(rows) * depth; }
  int64_t b_words(int64_t depth, int64_t columns) const override { return depth * round_up(columns, column_grain); }
  PackedRows pack_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) const override {
    return HWY_DYNAMIC_DISPATCH(pack_plain_a)(a, rows, depth, packed);
  }
  void pack_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) const override {
    HWY_DYNAMIC_DISPATCH(pack_plain_b)(b, depth, columns, packed);
  }
  void multiply(const Block& block) const override { HWY_DYNAMIC_DISPATCH(multiply_plain)(block); }
};

}  // namespace

const Multiplier& plain_multiplier() {
  static const PlainMultiplier multiplier;
  return multiplier;
}

}  // namespace tacit::cpu
#endif
