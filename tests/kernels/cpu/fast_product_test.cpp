// The fast product against sums in double precision, on any CPU with AVX2, whether or not it pays there.
#include "kernels/cpu/fast_product.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "tests/support/catch.h"

#ifdef __x86_64__
namespace tacit::cpu::fast {
namespace {

// [lines, depth]: the rows of A, or the columns of B.
using Lines = std::vector<std::vector<float>>;

// Each line has a size of its own, and is in turn normal, positive, constant, sparse, or led by two large values.
Lines hard_lines(int64_t count, int64_t depth, float smallest, float largest, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::uniform_real_distribution<float> exponent(std::log2(smallest), std::log2(largest));
  Lines lines(count, std::vector<float>(depth));
  for (int64_t i = 0; i < count; ++i) {
    const float size = std::exp2(exponent(random));
    for (int64_t k = 0; k < depth; ++k) {
      const float z = normal(random);
      const float kinds[] = {z, std::abs(z), 1, z > 2 ? z : 0, k < 2 ? 1000 * z : z};
      lines[i][k] = size * kinds[i % 5];
    }
  }
  return lines;
}

std::vector<float> flattened(const Lines& lines, bool across) {
  const size_t depth = lines[0].size();
  std::vector<float> values(lines.size() * depth);
  for (size_t i = 0; i < lines.size(); ++i) {
    for (size_t k = 0; k < depth; ++k) values[across ? k * lines.size() + i : i * depth + k] = lines[i][k];
  }
  return values;
}

// [rows, columns], added up `times`. What is packed starts as NaN, and nothing may be written past it.
std::vector<float> product_of(const Lines& a, const Lines& b, bool transposed, int times = 1) {
  const int64_t rows = std::ssize(a), columns = std::ssize(b), depth = std::ssize(a[0]), guard = 64;
  std::vector<float> packed_a(a_floats(rows, depth) + guard, NAN), packed_b(b_floats(depth, columns) + guard, NAN);
  std::vector<float> c(rows * columns + guard, NAN);
  pack_a({flattened(a, transposed).data(), transposed ? rows : depth, transposed}, rows, depth, packed_a.data());
  pack_b({flattened(b, !transposed).data(), transposed ? depth : columns, transposed}, depth, columns, packed_b.data());
  for (int i = 0; i < times; ++i) {
    multiply({rows, columns, depth, packed_a.data(), packed_b.data(), c.data(), columns, i > 0});
  }
  for (const auto* each : {&packed_a, &packed_b, &c}) {
    CHECK(std::all_of(each->end() - guard, each->end(), [](float value) { return std::isnan(value); }));
  }
  c.resize(rows * columns);
  return c;
}

double dot(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t k = 0; k < a.size(); ++k) sum += static_cast<double>(a[k]) * b[k];
  return sum;
}

TEST_CASE("the fast product errs by little beside each row and column, whatever their sizes") {
  if (!__builtin_cpu_supports("avx2")) return;
  const int64_t depth = GENERATE(1, 3, 4, 13, 127, 256), rows = GENERATE(1, 8, 35);
  const bool transposed = GENERATE(false, true), tiny = GENERATE(false, true);
  CAPTURE(depth, rows, transposed, tiny);
  std::mt19937 random(depth + rows);
  // The squares of tiny values underflow, and those of their partners overflow.
  const Lines a = tiny ? hard_lines(rows, depth, 1e-30F, 1e-25F, random) : hard_lines(rows, depth, 1e-9F, 1e9F, random);
  const Lines b = tiny ? hard_lines(48, depth, 1e25F, 1e30F, random) : hard_lines(48, depth, 1e-9F, 1e9F, random);
  const std::vector<float> twice = product_of(a, b, transposed, 2);
  int64_t wrong = 0;
  for (size_t i = 0; i < twice.size(); ++i) {
    const auto &row = a[i / b.size()], &column = b[i % b.size()];
    // The bound of a plain fp32 sum is depth * 2^-24 of the same lengths.
    const double bound = std::max<double>(depth, 32) * 0x1p-24 * std::sqrt(dot(row, row) * dot(column, column));
    wrong += std::abs(twice[i] / 2 - dot(row, column)) <= bound ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("in the fast product no row or column affects another") {
  if (!__builtin_cpu_supports("avx2")) return;
  const bool transposed = GENERATE(false, true);
  const float odd = GENERATE(0.F, 1e20F, INFINITY, NAN);
  std::mt19937 random(GENERATE(1, 2));
  Lines a = hard_lines(7, 50, 1, 2, random), b = hard_lines(16, 50, 1, 2, random);
  const std::vector<float> before = product_of(a, b, transposed);
  for (auto* line : {&a[2], &b[5]}) {
    std::ranges::fill(*line, 0.F);
    (*line)[9] = odd;
  }
  const std::vector<float> after = product_of(a, b, transposed);
  for (size_t i = 0; i < after.size(); ++i) {
    if (i / 16 != 2 && i % 16 != 5) {
      CHECK(after[i] == before[i]);
    } else if (odd == 0) {
      CHECK(after[i] == 0);
    } else if (!std::isfinite(odd)) {
      CHECK_FALSE(std::isfinite(after[i]));
    }
  }
}

}  // namespace
}  // namespace tacit::cpu::fast
#endif
