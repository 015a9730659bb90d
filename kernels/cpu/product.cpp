// Bound by the multipliers. A tile of C stays in registers for the whole sum, and each step of it broadcasts a word of
// A for every row against a few vectors of B.
#include "kernels/cpu/product.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// Walks through the two ranges to prefetch, at the pace that ends with the product.
struct Prefetcher {
  const std::byte* at[2];
  int64_t pace[2];  // Bytes a call.

  HWY_INLINE Prefetcher(const Product& p, int64_t calls) {
    TACIT_UNROLL for (int i = 0; i < 2; ++i) {
      const auto& range = p.prefetch[i];
      at[i] = range.empty() ? reinterpret_cast<const std::byte*>(p.b) : range.data();
      pace[i] = std::min<int64_t>(64, ceil_div(range.size(), std::max<int64_t>(calls, 1)));
    }
  }

  HWY_INLINE void step() {
    TACIT_UNROLL for (int i = 0; i < 2; ++i) {
      __builtin_prefetch(at[i], 0, 2);
      pin(at[i] += pace[i]);
    }
  }
};

// Where a panel of one set of matrices starts.
struct Panel {
  const Word *a, *b;
  int64_t c;
  const float *a_units, *b_units;
};

// How A lies in memory.
enum class Layout : uint8_t { rows, runs, columns };

// The sums for a tile of C.
template <Words Kind, Layout A, int Rows, int Vectors>
struct Tile {
  // Steps in a turn of the loop, and between prefetches. A narrow tile's step is too short to pay for either.
  static constexpr int64_t turn = Vectors > 2 || Rows < 6 || lanes<8 ? 1 : Rows> 8 ? 2 : 4;

  // Eight sums are too few to hide the multipliers' latency, so there odd and even steps have their own. Only
  // a convolution may do that, as it makes the order of a sum depend on which tile a row falls into.
  static constexpr int chains = Vectors == 1 && Rows == 8 && A == Layout::runs ? 2 : 1;

  Vec sums[Rows][Vectors * chains];
  const Word* b;

  HWY_INLINE explicit Tile(const Word* panel) : b(panel) {
    TACIT_UNROLL for (int i = 0; i < Rows; ++i) {
      TACIT_UNROLL for (int j = 0; j < Vectors * chains; ++j) sums[i][j] = zeros();
    }
  }

  // Adds a column of A, whose words lie at address_of(row), times the next row of B.
  template <class Address>
  HWY_INLINE void step(const Address& address_of, int64_t in_turn = 0) {
    Vec columns[Vectors];
    TACIT_UNROLL for (int j = 0; j < Vectors; ++j) columns[j] = load(b + j * lanes);
    b += Vectors * lanes;
    TACIT_UNROLL for (int i = 0; i < Rows; ++i) {
      if constexpr (Vectors == 1) {
        Vec& sum = sums[i][in_turn % chains];
        sum = multiply_add<Kind>(*address_of(i), columns[0], sum);
      } else {
        const Vec word = splat(*address_of(i));
        TACIT_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = multiply_add<Kind>(word, columns[j], sums[i][j]);
      }
    }
  }

  template <class Start>
  HWY_INLINE void add_rows(const Start& start_of, int64_t depth, Prefetcher& prefetcher) {
    const Word* rows[Rows];
    TACIT_UNROLL for (int i = 0; i < Rows; ++i) pin(rows[i] = start_of(i));
    int64_t k = 0;
    for (; k + turn <= depth; k += turn, prefetcher.step()) {
      pin(k);
      TACIT_UNROLL for (int64_t u = 0; u < turn; ++u) step([&](int i) { return rows[i] + k + u; }, u);
    }
    for (; turn > 1 && k < depth; ++k) step([&](int i) { return rows[i] + k; });
  }

  HWY_INLINE void add_columns(const Word* a, int64_t stride, int64_t depth, Prefetcher& prefetcher) {
    for (; depth >= turn; depth -= turn, prefetcher.step()) {
      TACIT_UNROLL for (int64_t u = 0; u < turn; ++u, pin(a += stride)) step([&](int i) { return a + i; });
    }
    for (; turn > 1 && depth > 0; --depth, a += stride) step([&](int i) { return a + i; });
  }

  HWY_INLINE void convert_integers(const float* row_units, const float* column_units) {
    TACIT_UNROLL for (int i = 0; i < Rows; ++i) {
      TACIT_UNROLL for (int j = 0; j < Vectors; ++j) {
        const Vec count = hn::ConvertTo(floats, hn::BitCast(integers, sums[i][j]));
        sums[i][j] = count * splat(row_units[i]) * load(column_units + j * lanes);
      }
    }
  }

  template <bool Add, class T>
  HWY_INLINE void write(const Product& p, int64_t row, int64_t offset) const {
    void* const* starts = p.c_rows;
    const int64_t stride = p.c_stride;
    int64_t next = offset + row * stride;
    T* c = static_cast<T*>(p.c);
    TACIT_UNROLL for (int i = 0; i < Rows; ++i, next += stride) {
      pin(next);
      T* to = starts ? static_cast<T*>(starts[row + i]) + offset : c + next;
      TACIT_UNROLL for (int j = 0; j < Vectors; ++j) {
        const Vec sum = chains > 1 ? sums[i][0] + sums[i][chains - 1] : sums[i][j];
        store(Add ? sum + load(to + j * lanes) : sum, to + j * lanes);
      }
    }
  }
};

// Inlined into its callers' loops, or with a loop for each layout in one function, this would spill its sums.
template <Words Kind, Layout A, int Rows, int Vectors>
HWY_NOINLINE void multiply_tile(const Product& p, const Panel& panel, int64_t row, Prefetcher& shared) {
  Prefetcher prefetcher = shared;
  Tile<Kind, A, Rows, Vectors> tile(panel.b);
  if constexpr (A == Layout::columns) {
    tile.add_columns(panel.a + row, p.a_stride, p.depth, prefetcher);
  } else if constexpr (A == Layout::runs) {
    for (const Word* const* run = p.a_runs + row; run < p.a_runs + p.runs * p.rows; run += p.rows) {
      tile.add_rows([&](int i) { return run[i]; }, p.depth, prefetcher);
    }
  } else {
    tile.add_rows([&](int i) { return panel.a + (row + i) * p.a_stride; }, p.depth, prefetcher);
  }
  TACIT_UNROLL for (int i = 0; i < 2; ++i) shared.at[i] = prefetcher.at[i];
  if constexpr (are_integers(Kind)) tile.convert_integers(panel.a_units + row, panel.b_units);
  switch (p.write) {
    case Product::Write::set: return tile.template write<false, float>(p, row, panel.c);
    case Product::Write::add: return tile.template write<true, float>(p, row, panel.c);
    case Product::Write::set_bf16: return tile.template write<false, Bf16>(p, row, panel.c);
  }
}

// Covers one panel from `row` on with tiles of `Rows`, and what is left with smaller ones.
template <Words Kind, Layout A, int Rows, int Vectors>
HWY_INLINE void multiply_panel(const Product& p, const Panel& panel, int64_t row, Prefetcher& prefetcher) {
  for (; row + Rows <= p.rows; row += Rows) multiply_tile<Kind, A, Rows, Vectors>(p, panel, row, prefetcher);
  if constexpr (Rows > 1) {
    constexpr int fewer = Rows > 4 ? 4 : Rows / 2;
    if (HWY_UNLIKELY(row < p.rows)) multiply_panel<Kind, A, fewer, Vectors>(p, panel, row, prefetcher);
  }
}

template <Words Kind, Layout A, int Vectors>
HWY_NOINLINE void multiply_panels(const Product& p) {
  constexpr int rows = Vectors == 1 && A == Layout::columns ? 16 : Vectors == 4 || !has_32_registers ? 6 : 8;
  constexpr int64_t width = Vectors * lanes;
  const int64_t depth = p.runs * p.depth;
  const int64_t calls =
      p.count * (p.columns / width) * ceil_div(p.rows, rows) * depth / Tile<Kind, A, rows, Vectors>::turn;
  Prefetcher prefetcher(p, calls);
  for (int64_t set = 0; set < p.count; ++set) {
    for (int64_t column = 0; column < p.columns; column += width) {
      Panel panel{p.a + set * p.a_step, p.b + set * p.b_step + column * depth, set * p.c_step + column};
      if constexpr (are_integers(Kind)) {
        panel.a_units = p.a_units + set * p.a_step;
        panel.b_units = p.b_units + set * p.b_step + column;
      }
      multiply_panel<Kind, A, rows, Vectors>(p, panel, 0, prefetcher);
    }
  }
}

// Winograd's products for 16 channels are too short for tiles. With 16 lanes all of B fits in registers instead, and
// every address in A and C is a constant offset.
bool is_square(const Product& p) {
  return lanes == 16 && p.columns == 16 && p.depth == 16 && p.a_stride == 16 && p.c_stride == 16 && p.rows % 8 == 0 &&
         p.words == Words::fp32 && !p.a_transposed && !p.a_runs && !p.c_rows && p.write == Product::Write::set;
}

HWY_NOINLINE void multiply_squares(const Product& p) {
  Prefetcher prefetcher(p, p.count * p.rows / 2);
  for (int64_t set = 0; set < p.count; ++set) {
    Vec b[16];
    const Word *matrix = p.b + set * p.b_step, *a = p.a + set * p.a_step;
    TACIT_UNROLL for (int k = 0; k < 16; ++k) b[k] = load(matrix + k * 16);
    float* c = static_cast<float*>(p.c) + set * p.c_step;
    for (int64_t rows = p.rows; rows > 0; rows -= 8, pin(a += 8 * 16), pin(c += 8 * 16)) {
      Vec sums[8];
      TACIT_UNROLL for (int k = 0; k < 16; ++k) {
        TACIT_UNROLL for (int i = 0; i < 8; ++i) {
          sums[i] = k == 0 ? splat(a[i * 16]) * b[0] : multiply_add<Words::fp32>(a[i * 16 + k], b[k], sums[i]);
        }
        if (k % 4 == 0) prefetcher.step();
      }
      TACIT_UNROLL for (int i = 0; i < 8; ++i) store(sums[i], c + i * 16);
    }
  }
}

int64_t panel_for(int64_t columns) {
  if (lanes < 16) return widest_panel;
  int64_t panel = 4 * lanes;
  while (columns % panel != 0) panel -= lanes;
  return panel;
}

template <Words Kind, Layout A>
void multiply_as(const Product& p) {
  if constexpr (lanes < 16) {
    multiply_panels<Kind, A, has_32_registers ? 4 : 2>(p);
  } else {
    switch (panel_for(p.columns) / lanes) {
      case 4: return multiply_panels<Kind, A, 4>(p);
      case 3: return multiply_panels<Kind, A, 3>(p);
      case 2: return multiply_panels<Kind, A, 2>(p);
      default: return multiply_panels<Kind, A, 1>(p);
    }
  }
}

template <Words Kind>
void multiply_words(const Product& p) {
  if (p.a_transposed) return multiply_as<Kind, Layout::columns>(p);
  if constexpr (!are_integers(Kind)) {
    if (p.a_runs) return multiply_as<Kind, Layout::runs>(p);
  }
  multiply_as<Kind, Layout::rows>(p);
}

void multiply_any(const Product& p) {
#if HWY_TARGET == HWY_AVX3
  if (p.words == Words::bf16_pairs) return multiply_words<Words::bf16_pairs>(p);
#endif
  if constexpr (may_have_vnni) {
    if (are_integers(p.words) && has_vnni()) return multiply_words<Words::int16_pairs_by_vnni>(p);
  }
  if (are_integers(p.words)) return multiply_words<Words::int16_pairs>(p);
  return is_square(p) ? multiply_squares(p) : multiply_words<Words::fp32>(p);
}

bool multiplies_bf16() { return native_bf16(); }

const char* target_name() { return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(multiply_any);
HWY_EXPORT(panel_for);
HWY_EXPORT(multiplies_bf16);
HWY_EXPORT(target_name);

void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply_any)(product); }
int64_t panel_width(int64_t columns) { return HWY_DYNAMIC_DISPATCH(panel_for)(columns); }
bool has_bf16_products() { return HWY_DYNAMIC_DISPATCH(multiplies_bf16)(); }
bool has_quick_integers() { return HWY_ARCH_X86 != 0; }
const char* instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace tacit::cpu
#endif
