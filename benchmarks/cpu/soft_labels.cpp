// Soft nearest neighbours, and losses on rows of probabilities.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {
namespace {

// Support j has the class j % classes, as in PAWS.
void add_soft_labels(int64_t rows, int64_t supports, int64_t classes) {
  const op::SoftAssignParams votes{rows, supports, classes, 0.1, 0.1, -1};
  const int64_t each = supports / classes;
  const auto add_op = [&](const char* name, const MakeOp& make) {
    add_stream(fmt::format("soft_labels/{}x{}_{}/{}", rows, supports, classes, name), make);
  };
  const auto p = [=](Bench& b) { return b.operand(f32, rows * classes, 0.01); };
  const auto result = [=](Bench& b) { return b.operand<Out>(f32, rows * classes); };
  add_op("assign", [=](Bench& b) {
    return op::SoftAssign{votes, b.operand(f32, rows * supports),
                          b.indices(supports, [=](int64_t i) { return i % each * classes + i / each; }),
                          b.indices(classes + 1, [=](int64_t k) { return k * each; }), result(b)};
  });
  add_op("assign_grad", [=](Bench& b) {
    return op::SoftAssignGrad{.votes = votes,
                              .dp = p(b),
                              .p = p(b),
                              .cosines = b.operand(f32, rows * supports),
                              .saved = b.operand(f32, 2 * rows, 1, 1),
                              .labels = b.indices(supports, [=](int64_t j) { return j % classes; }),
                              .dcosines = b.operand<Out>(f32, rows * supports)};
  });
  add_op("sharpen", [=](Bench& b) { return op::Sharpen{rows, classes, 0.25, p(b), result(b)}; });
  add_op("sharpen_grad", [=](Bench& b) { return op::SharpenGrad{rows, classes, 0.25, p(b), p(b), p(b), result(b)}; });
  add_op("cross_entropy", [=](Bench& b) {
    return op::CrossEntropy{rows, classes, p(b), p(b), b.operand<Out>(f32, rows)};
  });
  add_op("cross_entropy_grad",
         [=](Bench& b) { return op::CrossEntropyGrad{rows, classes, b.operand(f32, rows), p(b), p(b), result(b)}; });
  add_op("me_max", [=](Bench& b) {
    return op::MeMax{rows, classes, b.operand(f32, classes, 0), {}, b.operand<Out>(f32, 1)};
  });
  add_op("me_max_grad", [=](Bench& b) {
    return op::MeMaxGrad{rows, rows, classes, b.operand(f32, 1), b.operand(f32, classes, 0), {}, result(b)};
  });
}

void add_dino_loss(int64_t views, int64_t images, int64_t prototypes) {
  add_stream(fmt::format("soft_labels/{}x{}x{}/dino_loss", views, images, prototypes), [=](Bench& b) {
    const int64_t view = images * prototypes;
    return op::DinoLoss{views,
                        images,
                        prototypes,
                        0.1,
                        b.operand(f32, views * view),
                        b.operand(f32, 2 * view),
                        b.operand(f32, prototypes),
                        b.operand(f32, 1, 0.04, 0.04),
                        b.operand<Out>(f32, 2 * view),
                        b.operand<Out>(f32, views * images),
                        b.operand<Out>(f32, views * view)};
  });
}

}  // namespace

void add_soft_label_ops() {
  add_soft_labels(512, 6720, 960);
  add_soft_labels(2048, 1280, 10);
  add_dino_loss(10, 8, 65536);
}

}  // namespace tacit::cpu_benchmark
