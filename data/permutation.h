// A random order of 0 ... count - 1 that takes no memory: any one position is computed on its own.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "engine/random.h"

namespace tacit {

// A Feistel network permutes the next power of four, and is applied again until the result is in range.
class Permutation {
 public:
  Permutation(int64_t count, Random random)
      : count_(count),
        half_bits_(std::max<int>((std::bit_width(static_cast<uint64_t>(count - 1)) + 1) / 2, min_half_bits)),
        key_(random.bits()) {}

  int64_t operator[](int64_t position) const { return walk(position, false); }
  int64_t position_of(int64_t value) const { return walk(value, true); }

 private:
  static constexpr int rounds = 8;
  static constexpr int min_half_bits = 3;  // Narrower networks favour some orders.

  int64_t walk(uint64_t value, bool backwards) const {
    const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
    do {
      uint64_t halves[2] = {value & mask, value >> half_bits_};
      for (int i = 0; i < rounds; ++i) {
        const int round = backwards ? rounds - 1 - i : i;
        halves[round % 2] ^= mix_bits(key_ ^ (halves[1 - round % 2] * rounds + round)) & mask;
      }
      value = halves[0] | halves[1] << half_bits_;
    } while (value >= count_);
    return static_cast<int64_t>(value);
  }

  uint64_t count_;
  int half_bits_;
  uint64_t key_;
};

// At most `wanted` of 0 ... count - 1, in rising order. A larger draw includes a smaller one.
inline std::vector<int64_t> draw_indices(int64_t count, int64_t wanted, Random random) {
  const Permutation order(count, random);
  std::vector<int64_t> indices(std::min(count, wanted));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = order[i];
  std::ranges::sort(indices);
  return indices;
}

}  // namespace tacit
