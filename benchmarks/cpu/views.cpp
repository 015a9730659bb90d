// Augmentation.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {

// 64 views of 224 pixels, from one source of 336. Colour and blur are bound by arithmetic.
void add_view_ops() {
  constexpr int32_t rows = 64, side = 224, source = 336;
  constexpr ViewPlan resized{.row_bytes = 3 * source, .x = {source, 0, source}, .y = {source, 0, source}};
  ViewPlan coloured = resized, blurred = resized;
  using enum ColorStep::Kind;
  coloured.color = {{{brightness, 1.2F}, {contrast, 0.8F}, {saturation, 1.3F}, {hue, 0.05F}}};
  coloured.color_steps = 4;
  blurred.blur_sigma = 2;
  for (const auto& view : {std::pair{"resize", resized}, {"colour", coloured}, {"blur", blurred}}) {
    add_stream(fmt::format("views/{}", view.first), [=](Bench& b) {
      return op::RenderViews{.rows = rows,
                             .height = side,
                             .width = side,
                             .pixels = b.operand(DType::u8, int64_t{3} * source * source),
                             .plans = b.copies(rows, view.second),
                             .views = b.operand<Out>(DType::u8, int64_t{3} * rows * side * side)};
    });
  }
}

}  // namespace tacit::cpu_benchmark
