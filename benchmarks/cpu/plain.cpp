// The plain ops, and the updates of state.
#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {

constexpr int64_t plain_count = 16 << 20;  // Matrices of 64 MiB, which no cache holds.

void add_plain_ops() {
  constexpr int64_t count = plain_count, width = 128, rows = count / width;
  const auto add_op = [&](const std::string& name, const MakeOp& make) { add_stream("plain/" + name, make); };
  const auto x = [](Bench& b, int64_t elements = plain_count) { return b.operand(f32, elements, 0.1); };
  const auto y = [](Bench& b, int64_t elements = plain_count) { return b.operand<Out>(f32, elements); };
  const auto order = [](Bench& b) { return b.indices(rows, [](int64_t i) { return i * 389 % rows; }); };

  using enum op::Unary::Kind;
  for (const auto& unary :
       {std::pair{"affine", affine}, {"exp", exp}, {"log", log}, {"sqrt", sqrt}, {"tanh", tanh}, {"relu", relu}}) {
    add_op(unary.first, [=](Bench& b) { return op::Unary{unary.second, count, 2, 1, x(b), y(b)}; });
  }
  using enum op::Binary::Kind;
  for (const auto& binary : {std::pair{"multiply", multiply}, {"divide", divide}, {"greater", greater}}) {
    add_op(binary.first, [=](Bench& b) { return op::Binary{binary.second, count, x(b), x(b), y(b)}; });
  }
  add_op("fill", [=](Bench& b) { return op::Fill{count, 1, y(b)}; });
  add_op("cast", [=](Bench& b) { return op::Cast{count, x(b), b.operand<Out>(DType::bf16, count)}; });
  add_op("row_max", [=](Bench& b) { return op::Reduce{op::Reduce::Kind::max, rows, width, 1, x(b), y(b, rows)}; });
  add_op("column_sum", [=](Bench& b) { return op::Reduce{op::Reduce::Kind::sum, 1, rows, width, x(b), y(b, width)}; });
  add_op("broadcast", [=](Bench& b) { return op::Broadcast{rows, width, 1, x(b, rows), y(b)}; });
  add_op("slice", [=](Bench& b) { return op::Slice{rows, width, 1, width - 2, x(b), y(b)}; });
  add_op("concat", [=](Bench& b) { return op::Concat{rows, width, width, x(b), x(b), y(b, 2 * count)}; });
  add_op("gather_rows", [=](Bench& b) { return op::GatherRows{rows, width, x(b), order(b), y(b)}; });
  add_op("scatter_add_rows", [=](Bench& b) { return op::ScatterAddRows{rows, width, rows, x(b), order(b), y(b)}; });
  add_op("all_finite", [=](Bench& b) { return op::AllFinite{count, x(b), y(b, 1)}; });
  add_op("assign", [=](Bench& b) { return op::Assign{count, x(b), {}, {y(b)}}; });
  add_op("queue_push", [=](Bench& b) {
    const In position = b.indices(1, [](int64_t /*i*/) { return rows / 2; });
    return op::QueuePush{rows, width, rows, x(b), {}, {y(b)}, {{position}}};
  });
}

}  // namespace tacit::cpu_benchmark
