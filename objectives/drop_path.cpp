#include "objectives/drop_path.h"

#include <algorithm>

#include "engine/random.h"

namespace tacit {

Mode::DropPath draw_drop_path(const Tensor& images, const DropPathOptions& options, const PerStep& per_step) {
  if (options.rate == 0) return {};
  const int64_t rows = images.size(0), first = images.graph().ranks().rank * rows, branches = options.branches;
  const auto fill = [=, seed = options.seed](int64_t step, Array& draws) {
    std::vector<float> values(rows * branches);
    for (int64_t row = 0; row < rows; ++row) {
      Random random(seed, "drop path", step, first + row);
      std::generate_n(&values[row * branches], branches, [&] { return static_cast<float>(random.uniform()); });
    }
    draws = Array::of({rows, branches}, values);
  };
  return {options.rate, per_step(DType::f32, {rows, branches}, fill)};
}

}  // namespace tacit
