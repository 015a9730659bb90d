// Losses on labelled embeddings: the class table, the hardest pairs and the margin softmax.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {
namespace {

// A step's 1,024 labelled embeddings, among 100,000 classes. These are too small to reach the peak.
void add_embeddings() {
  constexpr int64_t rows = 1024, width = 512, count = rows * width, runs = 7;
  constexpr op::TablePart part{0, 100000, width};
  const auto labels = [](Bench& b) { return b.indices(rows, [](int64_t i) { return i / 4 * 389; }); };
  add_stream("identity/look_up_rows", [=](Bench& b) {
    return op::LookUpRows{part, rows, b.table<In>(part.rows, width, rows), labels(b), b.operand<Out>(f32, count)};
  });
  add_stream("identity/add_to_rows", [=](Bench& b) {
    return op::AddToRows{part, rows, b.operand(f32, count), labels(b), {}, b.table<InOut>(part.rows, width, 2 * rows)};
  });
  add_stream("identity/margin_loss", [=](Bench& b) {
    return op::MarginLoss{.rows = rows,
                          .runs = runs,
                          .margin = {op::Margin::Kind::angle, 64, 0.5},
                          .sums = b.operand(f32, runs * rows * 3, 0.01, 0.1),
                          .loss = b.operand<Out>(f32, rows),
                          .correct = b.operand<Out>(f32, rows),
                          .own = b.operand<Out>(f32, rows),
                          .slopes = b.operand<Out>(f32, 4 * rows)};
  });
  add_arithmetic("identity/hardest_pairs", f32, 3.0 * rows * count, [=](Bench& b) {
    return op::HardestPairs{.rows = rows,
                            .width = width,
                            .anchors = rows,
                            .x = b.operand(f32, count),
                            .labels = labels(b),
                            .index = b.operand<Out>(DType::i32, 2 * rows),
                            .found = b.operand<Out>(f32, 2 * rows)};
  });
}

// The two passes over 256 rows of logits.
void add_margin_softmax(DType dtype) {
  constexpr int64_t rows = 256, classes = 100000;
  const auto add_op = [&](const char* name, const MakeOp& make) {
    add_stream(fmt::format("identity/{}/{}", name, name_of(dtype)), make);
  };
  constexpr op::ClassColumns columns{rows, classes, 0, classes};
  const auto labels = [](Bench& b) { return b.indices(rows, [](int64_t i) { return i * 389; }); };
  add_op("margin_grad", [=](Bench& b) {
    return op::MarginGrad{columns,
                          16,
                          b.operand(f32, rows * classes),
                          labels(b),
                          b.operand(f32, 4 * rows, 1, 1),
                          b.operand(f32, rows),
                          b.operand<Out>(dtype, rows * classes)};
  });
  if (dtype != f32) return;
  add_op("margin_sums", [=](Bench& b) {
    return op::MarginSums{columns, 16, b.operand(f32, rows * classes), labels(b),
                          b.operand<Out>(f32, columns.runs() * rows * 3)};
  });
}

}  // namespace

void add_identity_ops() {
  add_embeddings();
  for (const DType dtype : activation_types) add_margin_softmax(dtype);
}

}  // namespace tacit::cpu_benchmark
