#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/ops/update.h"
#include "kernels/scalars.h"

namespace tacit::reference {

void run(const op::Assign& op) {
  if (is_enabled<double>(op.enabled)) std::memcpy(op.target.data, op.x.data, op.count * size_of(op.x.dtype));
}

void run(const op::QueuePush& op) {
  if (!is_enabled<double>(op.enabled)) return;
  int32_t& position = *op.position.as<int32_t>();
  for (int64_t row = 0; row < op.rows; ++row) {
    std::copy_n(op.keys.as<double>() + row * op.width, op.width, op.queue.as<double>() + position * op.width);
    position = static_cast<int32_t>((position + 1) % op.capacity);
  }
}

void run(const op::AllFinite& op) {
  const double* x = op.x.as<double>();
  *op.y.as<double>() = std::all_of(x, x + op.count, [](double value) { return std::isfinite(value); }) ? 1 : 0;
}

}  // namespace tacit::reference
