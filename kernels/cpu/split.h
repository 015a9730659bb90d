// How a convolution is cut into items for threads: slices of the channels it produces, times parts of its rows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/threads.h"
#include "kernels/ops/plain.h"

namespace tacit::cpu {

struct Split {
  int64_t rows, block;    // Rows are pixels or tiles, and are taken a block at a time.
  int64_t width, slices;  // Channels in a slice.
  int64_t parts;

  // Slices are as wide as `widest` allows, but at least 64 where that divides the channels.
  // Parts have about `part_rows` rows, but are enough to occupy every thread.
  Split(int64_t rows, int64_t block, int64_t part_rows, int64_t channels, int64_t widest)
      : rows(rows), block(block), width(channels) {
    while (width > widest && width % 128 == 0) width /= 2;
    slices = channels / width;
    const int64_t least = ceil_div(thread_count(), slices);
    parts = slices > 1 ? least : least * std::clamp<int64_t>(rows / part_rows / least, 1, 16);
    parts = std::min(parts, ceil_div(rows, 8));
    // Evens out the blocks of a part.
    const int64_t longest = std::min(rows, ceil_div(rows, 8 * parts) * 8);
    if (longest < 4 * block) this->block = std::min(block, round_up(ceil_div(longest, ceil_div(longest, block)), 2));
  }

  int64_t items() const { return slices * parts; }
  // The threads that may take an item, and so need buffers.
  int64_t workers() const { return std::min<int64_t>(thread_count(), items()); }

  int64_t first_channel(int64_t item) const { return item / parts * width; }
  int64_t part_of(int64_t item) const { return item % parts; }

  // Calls visit(first row, rows, whether it is the first block) for an item's blocks.
  template <class Visit>
  void for_each_block(int64_t item, const Visit& visit) const {
    const auto start = [&](int64_t part) { return std::min(rows, ceil_div(rows, 8) * part / parts * 8); };
    const int64_t begin = start(part_of(item)), end = start(part_of(item) + 1);
    for (int64_t row = begin; row < end; row += block) visit(row, std::min(block, end - row), row == begin);
  }
};

// dw = the sum of `parts` arrays of `count` floats, in order.
inline void add_parts(float* partial, int64_t parts, int64_t count, const Out& dw) {
  run(op::Reduce{op::Reduce::Kind::sum, 1, parts, count, {{partial, DType::f32}}, dw}, nullptr);
}

// Makes plan(element, op, scratch), with an element of the activations' type, and runs it if there is scratch.
// Returns how much it needs.
template <class Plan>
size_t with_plan(const ConvPass& pass, void* scratch, const Plan& plan) {
  const auto carry_out = [&](auto element, const auto& op) {
    const auto planned = plan(element, op, scratch);
    if (scratch) planned.run();
    return planned.bytes();
  };
  const bool narrow = shape_of(pass).dtype == DType::bf16;
  return std::visit([&](const auto& op) { return narrow ? carry_out(uint16_t{}, op) : carry_out(float{}, op); }, pass);
}

}  // namespace tacit::cpu
