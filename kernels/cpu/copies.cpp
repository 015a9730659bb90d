// Ops that only move bytes. All are bound by memory.
#include <cstring>

#include "kernels/cpu/threads.h"
#include "kernels/ops/plain.h"
#include "kernels/ops/update.h"
#include "kernels/scalars.h"

namespace tacit::cpu {
namespace {

void copy(const In& from, int64_t from_offset, const Out& to, int64_t to_offset, int64_t count) {
  const size_t size = size_of(to.dtype);
  std::memcpy(to.as<std::byte>() + to_offset * size, from.as<std::byte>() + from_offset * size, count * size);
}

}  // namespace

void run(const op::Broadcast& op, void* /*scratch*/) {
  parallel_rows(op.outer, op.length * op.inner, [&](int64_t row) {
    if (op.inner == 1) {
      std::fill_n(op.y.as<float>() + row * op.length, op.length, op.x.as<float>()[row]);
      return;
    }
    for (int64_t i = 0; i < op.length; ++i) {
      copy(op.x, row * op.inner, op.y, (row * op.length + i) * op.inner, op.inner);
    }
  });
}

void run(const op::Slice& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.count,
                [&](int64_t row) { copy(op.x, row * op.width + op.begin, op.y, row * op.count, op.count); });
}

void run(const op::Concat& op, void* /*scratch*/) {
  const int64_t width = op.a_width + op.b_width;
  parallel_rows(op.rows, width, [&](int64_t row) {
    copy(op.a, row * op.a_width, op.y, row * width, op.a_width);
    copy(op.b, row * op.b_width, op.y, row * width + op.a_width, op.b_width);
  });
}

void run(const op::GatherRows& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.width, [&](int64_t row) {
    copy(op.x, op.index.as<int32_t>()[row] * op.width, op.y, row * op.width, op.width);
  });
}

void run(const op::Assign& op, void* /*scratch*/) {
  if (!is_enabled<float>(op.enabled)) return;
  if (op.x.data == op.target.data) return;
  parallel_runs(op.count, item_elements,
                [&](int64_t begin, int64_t end) { copy(op.x, begin, op.target, begin, end - begin); });
}

}  // namespace tacit::cpu
