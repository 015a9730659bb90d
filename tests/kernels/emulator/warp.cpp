// Instructions in which a warp's lanes exchange registers.
//
// The kernels follow the PTX manual's row and column formulas. So that one mistake cannot be in both, the lane maps
// here are the strides with which CuTe describes the same instructions (mma_traits_sm80.hpp, copy_traits_sm75.hpp).
#include <cstring>

#include "tests/kernels/emulator/machine.h"

namespace tacit::emulator {
namespace {

// A lane is split as (4, 8) and the number of its value as (2, 2, 2), lowest digit first. Each digit has a stride.
struct Layout {
  int lane_strides[2], value_strides[3];

  constexpr int operator()(int lane, int value) const {
    return lane % 4 * lane_strides[0] + lane / 4 * lane_strides[1] + value % 2 * value_strides[0] +
           value / 2 % 2 * value_strides[1] + value / 4 * value_strides[2];
  }
};

// Into column-major A [m, k], B [n, k] and C [m, n].
constexpr Layout a_layout{{32, 1}, {16, 8, 128}}, b_layout{{16, 1}, {8, 64, 0}}, c_layout{{32, 1}, {16, 8, 0}};
// Into the 32 lanes' rows of eight values, laid end to end.
constexpr Layout plain_layout{{2, 8}, {1, 64, 128}}, transposed_layout{{16, 1}, {8, 64, 128}};

template <class Operands>
Operands& of(void* const* lanes, int lane) {
  return *static_cast<Operands*>(lanes[lane]);
}

struct Shuffle {
  uint32_t value, result;
  int mask;
};

void execute_shuffle(void* const* lanes) {
  for (int lane = 0; lane < warp_size; ++lane) {
    auto& own = of<Shuffle>(lanes, lane);
    own.result = of<Shuffle>(lanes, (lane ^ own.mask) % warp_size).value;
  }
}

struct LoadMatrices {
  const void* row;
  uint16_t result[8];
};

template <const Layout& Target>
void execute_load(void* const* lanes) {
  uint16_t rows[warp_size * 8];
  for (int lane = 0; lane < warp_size; ++lane) std::memcpy(rows + 8 * lane, of<LoadMatrices>(lanes, lane).row, 16);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int value = 0; value < 8; ++value) of<LoadMatrices>(lanes, lane).result[value] = rows[Target(lane, value)];
  }
}

struct Mma {
  uint16_t a[8], b[4];
  float c[4];
};

template <float (*Widen)(uint16_t)>
void execute_mma(void* const* lanes) {
  float a[16 * 16], b[8 * 16], c[16 * 8];
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& own = of<Mma>(lanes, lane);
    for (int value = 0; value < 8; ++value) a[a_layout(lane, value)] = Widen(own.a[value]);
    for (int value = 0; value < 4; ++value) b[b_layout(lane, value)] = Widen(own.b[value]);
    for (int value = 0; value < 4; ++value) c[c_layout(lane, value)] = own.c[value];
  }
  for (int n = 0; n < 8; ++n) {
    for (int k = 0; k < 16; ++k) {
      for (int m = 0; m < 16; ++m) c[m + 16 * n] += a[m + 16 * k] * b[n + 8 * k];
    }
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int value = 0; value < 4; ++value) of<Mma>(lanes, lane).c[value] = c[c_layout(lane, value)];
  }
}

}  // namespace

uint32_t shuffle_xor(uint32_t value, int mask, Site site) {
  Shuffle operands{value, 0, mask};
  warp_instruction(execute_shuffle, &operands, site);
  return operands.result;
}

Registers load_matrices(const void* row, bool transposed, Site site) {
  check_shared_row(row);
  LoadMatrices operands{row, {}};
  warp_instruction(transposed ? execute_load<transposed_layout> : execute_load<plain_layout>, &operands, site);
  return std::bit_cast<Registers>(operands.result);
}

void mma(float* c, const Registers& a, const std::array<uint32_t, 2>& b, DType dtype, Site site) {
  Mma operands;
  std::memcpy(operands.a, a.data(), sizeof operands.a);
  std::memcpy(operands.b, b.data(), sizeof operands.b);
  std::memcpy(operands.c, c, sizeof operands.c);
  warp_instruction(dtype == DType::bf16 ? execute_mma<bf16_to_float> : execute_mma<f16_to_float>, &operands, site);
  std::memcpy(c, operands.c, sizeof operands.c);
}

}  // namespace tacit::emulator
