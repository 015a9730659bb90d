#include "objectives/simclr.h"

#include <numeric>

#include "engine/ops.h"

namespace tacit {

SimclrLoss simclr_loss(const Tensor& projections, double temperature) {
  const Tensor z = l2_normalize(projections), all = all_gather(z);
  const int64_t images = z.size(0) / 2;
  std::vector<float> numbers(all.size(0));
  std::iota(numbers.begin(), numbers.end(), 0.F);
  const Tensor column = z.graph().constant(Array::of({all.size(0)}, numbers));
  const Tensor row = local_rows(column.reshaped({all.size(0), 1}));
  const Tensor partner = concat(slice(row, 0, images, images), slice(row, 0, 0, images), 0);

  const Tensor logits = matmul(z, all, {.b = true}) / temperature - 1e9 * equal(row, column);  // None picks itself.
  const Tensor positive = sum(logits * equal(partner, column), 1);
  return {mean(logsumexp(logits, 1) - positive), mean(equal(max(logits, 1), positive))};
}

}  // namespace tacit
