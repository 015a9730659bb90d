// Ops that only move elements, as one kernel that copies rows. Bound by memory.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/plain.h"
#include "kernels/ops/update.h"
#include "kernels/scalars.h"

namespace tacit::cuda {
namespace {

// Offsets and lengths are in the kernel's units, or in elements until `copy` has chosen those.
struct RowCopy {
  struct Side {
    void* data;
    int64_t pitch, offset;
  };
  int64_t rows, width;
  Side from, to;
  In index;    // optional: the source of each row
  In enabled;  // optional
};

template <class Unit>
__global__ void copy_rows(RowCopy copy) {
  const int64_t i = thread_number();
  if (i >= copy.rows * copy.width) return;
  if (!is_enabled<float>(copy.enabled)) return;
  const int64_t row = i / copy.width, column = i % copy.width;
  const int64_t source = copy.index ? copy.index.as<int32_t>()[row] : row;
  static_cast<Unit*>(copy.to.data)[row * copy.to.pitch + copy.to.offset + column] =
      static_cast<const Unit*>(copy.from.data)[source * copy.from.pitch + copy.from.offset + column];
}

// Moves 16, 4 or 1 bytes at a time: the most that every row's start and length allow.
void copy(RowCopy rows, DType dtype, const Launch& launch) {
  int64_t* const lengths[] = {&rows.width, &rows.from.pitch, &rows.from.offset, &rows.to.pitch, &rows.to.offset};
  int64_t low_bits = 0;
  for (int64_t* length : lengths) {
    *length *= static_cast<int64_t>(size_of(dtype));
    low_bits |= *length;
  }
  const int64_t unit = low_bits % 16 == 0 ? 16 : low_bits % 4 == 0 ? 4 : 1;
  for (int64_t* length : lengths) *length /= unit;
  const auto kernel = unit == 16 ? &copy_rows<uint4> : unit == 4 ? &copy_rows<uint32_t> : &copy_rows<uint8_t>;
  launch_kernel(kernel, thread_per_item(rows.rows * rows.width), launch, rows);
}

}  // namespace

void run(const op::Slice& op, const Launch& launch) {
  copy({op.rows, op.count, {op.x.data, op.width, op.begin}, {op.y.data, op.count, 0}}, op.x.dtype, launch);
}

void run(const op::Concat& op, const Launch& launch) {
  const int64_t width = op.a_width + op.b_width;
  copy({op.rows, op.a_width, {op.a.data, op.a_width, 0}, {op.y.data, width, 0}}, op.y.dtype, launch);
  copy({op.rows, op.b_width, {op.b.data, op.b_width, 0}, {op.y.data, width, op.a_width}}, op.y.dtype, launch);
}

void run(const op::GatherRows& op, const Launch& launch) {
  copy({op.rows, op.width, {op.x.data, op.width, 0}, {op.y.data, op.width, 0}, op.index}, op.x.dtype, launch);
}

void run(const op::Assign& op, const Launch& launch) {
  copy({1, op.count, {op.x.data, 0, 0}, {op.target.data, 0, 0}, In{}, op.enabled}, op.x.dtype, launch);
}

}  // namespace tacit::cuda
