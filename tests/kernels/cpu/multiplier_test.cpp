// Each Multiplier against sums in double precision, on every instruction set, whether or not it pays there.
#include "kernels/cpu/multiplier.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "targets.h"

namespace tacit::cpu {
namespace {

using testing::for_each_target;

// [lines, depth]: the rows of A, or the columns of B.
using Lines = std::vector<std::vector<float>>;

// Each line has a size of its own, and is in turn normal, positive, constant, sparse, or led by two large values.
// Every value is one of bf16's.
Lines hard_lines(int64_t count, int64_t depth, float smallest, float largest, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::uniform_real_distribution<float> exponent(std::log2(smallest), std::log2(largest));
  Lines lines(count, std::vector<float>(depth));
  for (int64_t i = 0; i < count; ++i) {
    const float size = std::exp2(exponent(random));
    for (int64_t k = 0; k < depth; ++k) {
      const float z = normal(random);
      const float kinds[] = {z, std::abs(z), 1, z > 2 ? z : 0, k < 2 ? 1000 * z : z};
      lines[i][k] = bf16_to_float(float_to_bf16(size * kinds[i % 5]));
    }
  }
  return lines;
}

// How a multiplier is given its factors.
struct Way {
  const Multiplier* multiplier;
  DType dtype;
  bool a_across, b_across;  // Whether the lines are columns in memory.
};

std::vector<Way> ways_of(const Multiplier* multiplier) {
  if (multiplier == &int8_multiplier()) return {{multiplier, DType::bf16, false, false}};
  std::vector<Way> ways;
  for (const bool across : {false, true}) {
    if (multiplier != nullptr) ways.push_back({multiplier, DType::f32, across, !across});
    if (multiplier == &int16_multiplier()) ways.push_back({multiplier, DType::bf16, across, !across});
  }
  return ways;
}

struct Flat {
  std::vector<float> wide;
  std::vector<uint16_t> narrow;
  int64_t stride;

  Flat(const Lines& lines, bool across) : stride(across ? std::ssize(lines) : std::ssize(lines[0])) {
    wide.resize(lines.size() * lines[0].size());
    for (size_t i = 0; i < lines.size(); ++i) {
      for (size_t k = 0; k < lines[i].size(); ++k) wide[across ? k * stride + i : i * stride + k] = lines[i][k];
    }
    std::ranges::transform(wide, std::back_inserter(narrow), float_to_bf16);
  }

  Factor as(DType dtype, bool transposed) const {
    return {dtype == DType::f32 ? static_cast<const void*>(wide.data()) : narrow.data(), dtype, stride, transposed};
  }
};

// [rows, columns], as half of twice the product. What is packed starts as NaN, and nothing may be written past it.
Lines product_of(const Lines& a, const Lines& b, const Way& way) {
  const Multiplier& multiplier = *way.multiplier;
  const int64_t rows = std::ssize(a), columns = std::ssize(b), depth = std::ssize(a[0]), guard = 64;
  const int64_t stride = round_up(columns, column_grain);
  std::vector<float> packed_a(multiplier.a_words(rows, depth) + guard, NAN), c(rows * stride + guard, NAN);
  std::vector<float> packed_b(multiplier.b_words(depth, columns) + guard, NAN);
  const Flat left(a, way.a_across), right(b, way.b_across);
  const PackedRows packed = multiplier.pack_a(left.as(way.dtype, way.a_across), rows, depth, packed_a.data());
  multiplier.pack_b(right.as(way.dtype, !way.b_across), depth, columns, packed_b.data());
  for (const bool add : {false, true})
    multiplier.multiply({rows, columns, depth, packed, packed_b.data(), c.data(), stride, add});
  for (const auto* each : {&packed_a, &packed_b, &c}) {
    CHECK(std::all_of(each->end() - guard, each->end(), [](float value) { return std::isnan(value); }));
  }
  Lines product(rows);
  for (int64_t i = 0; i < rows * columns; ++i)
    product[i / columns].push_back(c[i / columns * stride + i % columns] / 2);
  return product;
}

double dot(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t k = 0; k < a.size(); ++k) sum += static_cast<double>(a[k]) * b[k];
  return sum;
}

// Every error is at most `share` of its row's length times its column's.
void check_product(const Multiplier* multiplier, const Lines& a, const Lines& b, double share) {
  for (const Way& way : ways_of(multiplier)) {
    CAPTURE(name_of(way.dtype), way.a_across);
    for_each_target([&] {
      const Lines product = product_of(a, b, way);
      int64_t wrong = 0;
      for (size_t i = 0; i < a.size(); ++i) {
        for (size_t j = 0; j < b.size(); ++j) {
          wrong +=
              std::abs(product[i][j] - dot(a[i], b[j])) <= share * std::sqrt(dot(a[i], a[i]) * dot(b[j], b[j])) ? 0 : 1;
        }
      }
      CHECK(wrong == 0);
    });
  }
}

// Relative L2, over the whole product.
double error_of(const Lines& product, const Lines& a, const Lines& b) {
  double errors = 0, squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      errors += std::pow(product[i][j] - dot(a[i], b[j]), 2);
      squares += std::pow(dot(a[i], b[j]), 2);
    }
  }
  return std::sqrt(errors / squares);
}

Lines normal_lines(int64_t count, int64_t depth, std::mt19937& random) {
  Lines lines(count, std::vector<float>(depth));
  for (auto& line : lines) std::ranges::generate(line, [&] { return std::normal_distribution<float>()(random); });
  return lines;
}

Lines in_bf16(Lines lines) {
  for (auto& line : lines) {
    for (float& value : line) value = bf16_to_float(float_to_bf16(value));
  }
  return lines;
}

TEST_CASE("fp32 products err by little beside each row and column, whatever their sizes") {
  const int64_t depth = GENERATE(1, 3, 4, 13, 127, 256), rows = GENERATE(1, 8, 35), columns = GENERATE(48, 83);
  const bool tiny = GENERATE(false, true);
  CAPTURE(depth, rows, columns, tiny);
  std::mt19937 random(depth + rows);
  // The squares of tiny values underflow, and those of their partners overflow.
  const Lines a = tiny ? hard_lines(rows, depth, 1e-30F, 1e-25F, random) : hard_lines(rows, depth, 1e-9F, 1e9F, random);
  const Lines b =
      tiny ? hard_lines(columns, depth, 1e25F, 1e30F, random) : hard_lines(columns, depth, 1e-9F, 1e9F, random);
  for (const Multiplier* multiplier : {&plain_multiplier(), fast_multiplier()}) {
    check_product(multiplier, a, b, std::max<double>(depth, 32) * 0x1p-24);  // The bound of a plain fp32 sum.
  }
}

TEST_CASE("fixed-point products err by little beside each row and column, whatever their sizes") {
  const int64_t depth = GENERATE(1, 3, 16, 33, 147, 512), rows = GENERATE(1, 8, 35), columns = GENERATE(5, 48, 83);
  CAPTURE(depth, rows, columns);
  std::mt19937 random(depth + rows);
  const Lines a = hard_lines(rows, depth, 1e-12F, 1e12F, random), b = hard_lines(columns, depth, 1e-12F, 1e12F, random);
  // Half a level in each term of both lines, whose lengths are 16,000 levels.
  check_product(&int16_multiplier(), a, b, 1.01 * std::sqrt(depth) / 16000);
  check_product(&int8_multiplier(), a, b, 0.03);
}

TEST_CASE("no sum in fixed point overflows, even of lines that are equal or opposite") {
  for (const int64_t depth : {2, 128, 768}) {
    Lines lines;
    for (const float sign : {1.F, -1.F}) {
      lines.emplace_back(depth, sign);
      for (const int64_t terms : {1, 2, 16}) {  // After the transform of 8 bits, these are level or spiked.
        lines.emplace_back(depth, 0.F);
        for (int64_t k = 0; k < depth; ++k) lines.back()[k] = k % 128 < terms ? sign : 0;
      }
      for (const int64_t alone : {0, 1}) {  // The fast product adds term 0 of one line to term 2 of another.
        lines.emplace_back(depth, 0.F);
        lines.back()[2 * alone % depth] = sign;
      }
    }
    check_product(&int16_multiplier(), lines, lines, 2e-3);
    check_product(&int8_multiplier(), lines, lines, 0.03);
  }
}

TEST_CASE("16-bit fixed point is more exact than bf16 factors are") {
  const int64_t depth = GENERATE(64, 512, 1370);
  std::mt19937 random(depth);
  const Lines a = normal_lines(24, depth, random), b = normal_lines(32, depth, random);
  const double of_bf16 = error_of(product_of(in_bf16(a), in_bf16(b), ways_of(&plain_multiplier())[0]), a, b);
  for_each_target([&] { CHECK(error_of(product_of(a, b, ways_of(&int16_multiplier())[0]), a, b) < of_bf16 / 2); });
}

TEST_CASE("8 bits survive a channel that is far larger than the rest") {
  std::mt19937 random(GENERATE(3, 4));
  Lines a = normal_lines(24, 384, random), b = normal_lines(32, 384, random);
  for (auto& line : a) line[77] = 40;
  for (auto& line : b) line[77] = 0;
  a = in_bf16(a), b = in_bf16(b);
  // Steps of 40 / 127 would give the other channels an error of 0.09.
  for_each_target([&] { CHECK(error_of(product_of(a, b, ways_of(&int8_multiplier())[0]), a, b) < 0.05); });
}

TEST_CASE("in no product does a row or column affect another") {
  const float odd = GENERATE(0.F, 1e15F, INFINITY, NAN);
  std::mt19937 random(GENERATE(1, 2));
  const Lines a = hard_lines(7, 50, 1, 2, random), b = hard_lines(16, 50, 1, 2, random);
  Lines odd_a = a, odd_b = b;
  for (auto* line : {&odd_a[2], &odd_b[5]}) {
    std::ranges::fill(*line, 0.F);
    (*line)[9] = odd;
  }
  for (const Multiplier* multiplier :
       {&plain_multiplier(), fast_multiplier(), &int16_multiplier(), &int8_multiplier()}) {
    for (const Way& way : ways_of(multiplier)) {
      for_each_target([&] {
        const Lines before = product_of(a, b, way), after = product_of(odd_a, odd_b, way);
        for (size_t at = 0; at < a.size() * b.size(); ++at) {
          const size_t i = at / b.size(), j = at % b.size();
          if (i != 2 && j != 5) {
            CHECK(after[i][j] == before[i][j]);
          } else if (odd == 0) {
            CHECK(after[i][j] == 0);
          } else if (!std::isfinite(odd)) {
            CHECK_FALSE(std::isfinite(after[i][j]));
          }
        }
      });
    }
  }
}

}  // namespace
}  // namespace tacit::cpu
