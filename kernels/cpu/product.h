// The matrix product inside our kernels: one thread, on blocks that the caller keeps in the cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tacit::cpu {

// Four bytes of a factor: one fp32 value, or a pair of 16-bit values that both belong to the same sum.
using Word = float;

// What a word holds. bf16 needs has_bf16_products(). `multiply` turns to VNNI by itself, where the CPU has it.
enum class Words : uint8_t { fp32, bf16_pairs, int16_pairs, int16_pairs_by_vnni };

// C = A B, for each of `count` sets of matrices. Strides and steps count elements of their own matrix.
struct Product {
  enum class Write : uint8_t { set, add, set_bf16 };

  int64_t rows, columns, depth;  // `columns` is a multiple of 16, and `depth` counts words.
  Words words = Words::fp32;

  const Word* a;  // [rows, depth], or [depth, rows] if transposed
  int64_t a_stride;
  bool a_transposed = false;
  // Instead of `a`, but not for integers: [runs, rows] addresses, where a row is `runs` pieces of `depth` words each.
  const Word* const* a_runs = nullptr;
  int64_t runs = 1;

  const Word* b;  // [columns / panel, runs * depth, panel], with panel = panel_width(columns)

  void* c;  // [rows, columns]
  int64_t c_stride;
  void* const* c_rows = nullptr;  // Instead of both: where each row starts.
  Write write = Write::set;

  // For integers: what 1 stands for in each row of A and each column of B.
  // They move from set to set with their matrices.
  const float *a_units = nullptr, *b_units = nullptr;

  int64_t count = 1, a_step = 0, b_step = 0, c_step = 0;

  // Memory that is needed next. It is fetched a little at each step of the sum, while the multipliers are busy.
  std::array<std::span<const std::byte>, 2> prefetch = {};
};

void multiply(const Product& product);

int64_t panel_width(int64_t columns);

// Whether the CPU multiplies pairs of bf16 values, at twice the rate of fp32.
bool has_bf16_products();
// Whether it multiplies pairs of int16 values faster than fp32. NEON takes four of either in an instruction.
bool has_quick_integers();

// The instruction set that the kernels use here, such as "AVX2".
const char* instruction_set();

}  // namespace tacit::cpu
