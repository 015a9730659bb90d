// Fuses the rounding to bf16, the bias and the GELU, and takes batch norm's moments, while the sums are in the cache.
// Bound by its arithmetic.
#include "kernels/cpu/result.h"

#include "kernels/cpu/grid.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/result.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gelu-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// The nearest value that T holds. Ties go away from zero, which is quicker. A NaN here comes from bf16 or from
// arithmetic, so its low bits are clear and nothing carries.
template <class T>
HWY_INLINE Vec nearest(Vec v) {
  if constexpr (std::is_same_v<T, float>) return v;
  return hn::BitCast(floats, (hn::BitCast(words, v) + hn::Set(words, 0x8000)) & hn::Set(words, 0xffff0000));
}

// For values that T holds.
template <class T, size_t N>
HWY_INLINE void store_exact(const Several<N>& values, T* to, auto n) {
  if constexpr (std::is_same_v<T, Bf16> && N % 2 == 0) {
    constexpr hn::Repartition<Bf16, Floats> halves;
    TACIT_UNROLL for (size_t i = 0; i < N; i += 2) {
      hn::StoreU(hn::ConcatOdd(halves, hn::BitCast(halves, values[i + 1]), hn::BitCast(halves, values[i])), halves,
                 to + i * lanes);
    }
  } else {
    TACIT_UNROLL for (size_t i = 0; i < N; ++i) store(values[i], to + i * lanes, n);
  }
}

// Calls write(several vectors of products, their offset in y, their column, count of lanes).
template <class T, class Write>
HWY_INLINE void for_each_product(const Result& r, const float* sums, int64_t sums_stride, int64_t row, int64_t rows,
                                 int64_t column, int64_t columns, const Write& write) {
  const Result::Lattice lattice = r.lattice.value_or(Result::Lattice{1, row + rows, 0, 0});
  const int64_t stride = r.stride;
  for (Cursor at(row, lattice.down, lattice.across); rows > 0; --rows, at.advance(), sums += sums_stride) {
    const int64_t start = at.image * lattice.image_step + at.y * lattice.line_step + at.x * stride + column;
    for_several_vectors(columns, [&](int64_t c, auto vectors, auto n) HWY_ATTR TACIT_INLINE {
      write(several<vectors>([&](int64_t i) { return nearest<T>(load(sums + c + i * lanes, n)); }), start + c,
            column + c, n);
    });
  }
}

HWY_FLATTEN void finish_block(const Result& r, const float* sums, int64_t sums_stride, int64_t row, int64_t rows,
                              int64_t column, int64_t columns) {
  with_float_type(r.dtype, [&]<class T>(T) {
    T *y = static_cast<T*>(r.y), *kept = static_cast<T*>(r.product);
    const float* bias = r.bias;
    const auto each = [&](const auto& write) {
      for_each_product<T>(r, sums, sums_stride, row, rows, column, columns, write);
    };
    const auto put = []<size_t N>(const Several<N>& values, T* to, auto n) {
      TACIT_UNROLL for (size_t i = 0; i < N; ++i) store(values[i], to + i * lanes, n);
    };
    const auto biased = [=]<size_t N>(const Several<N>& products, int64_t c, auto n) {
      return bias ? several<N>([&](int64_t i) { return products[i] + load(bias + c + i * lanes, n); }) : products;
    };
    if (r.gelu) {
      each([=](const auto& products, int64_t i, int64_t c, auto n) {
        if (kept) store_exact(products, kept + i, n);
        put(gelu(biased(products, c, n)), y + i, n);
      });
    } else if (bias) {
      each([=](const auto& products, int64_t i, int64_t c, auto n) { put(biased(products, c, n), y + i, n); });
    } else if (static_cast<const void*>(y + row * r.stride + column) != sums) {
      each([=](const auto& products, int64_t i, int64_t /*c*/, auto n) { store_exact(products, y + i, n); });
    }
  });
}

// Deviations are from the block's first row, which stays accurate when the mean is large. Chan's formula then merges.
template <class T>
void add_moments_as(const RunningMoments& so_far, const float* block, int64_t stride, int64_t rows, int64_t columns) {
  constexpr int64_t vectors = 16 / lanes;
  const Vec count = splat(static_cast<float>(rows));
  const Vec share = count / splat(static_cast<float>(so_far.rows + rows));
  for (int64_t c = 0; c < columns; c += 16) {
    Vec first[vectors], sums[vectors], squares[vectors];
    TACIT_UNROLL for (int64_t j = 0; j < vectors; ++j) {
      first[j] = nearest<T>(load(block + c + j * lanes));
      sums[j] = squares[j] = zeros();
    }
    const float* at = block + c + rows % 2 * stride;  // The first row adds nothing, so it may be left out.
    for (int64_t pair = 0; pair < rows / 2; ++pair, at += 2 * stride) {
      TACIT_UNROLL for (int64_t j = 0; j < vectors; ++j) {
        const Vec upper = nearest<T>(load(at + j * lanes)) - first[j];
        const Vec lower = nearest<T>(load(at + stride + j * lanes)) - first[j];
        sums[j] = sums[j] + (upper + lower);
        squares[j] = squares[j] + hn::MulAdd(upper, upper, lower * lower);
      }
    }
    TACIT_UNROLL for (int64_t j = 0; j < vectors; ++j) {
      float *mean = so_far.means + c + j * lanes, *total = so_far.squares + c + j * lanes;
      const Vec offset = sums[j] / count, own = relu(hn::NegMulAdd(offset, sums[j], squares[j]));
      const Vec before = so_far.rows > 0 ? load(mean) : first[j], gap = first[j] - before + offset;
      store(hn::MulAdd(gap, share, before), mean);
      store(so_far.rows > 0 ? load(total) + own + gap * gap * share * splat(static_cast<float>(so_far.rows)) : own,
            total);
    }
  }
}

void add_moments(const RunningMoments& so_far, const float* block, int64_t stride, int64_t rows, int64_t columns,
                 DType dtype) {
  with_float_type(dtype, [&]<class T>(T) { add_moments_as<T>(so_far, block, stride, rows, columns); });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(finish_block);
HWY_EXPORT(add_moments);

void RunningMoments::add(const float* sums, int64_t stride, int64_t more_rows, int64_t columns, DType dtype) const {
  HWY_DYNAMIC_DISPATCH(add_moments)(*this, sums, stride, more_rows, columns, dtype);
}

void Result::finish(const float* sums, int64_t sums_stride, int64_t row, int64_t rows, int64_t column,
                    int64_t columns) const {
  HWY_DYNAMIC_DISPATCH(finish_block)(*this, sums, sums_stride, row, rows, column, columns);
}

}  // namespace tacit::cpu
#endif
