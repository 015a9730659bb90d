#include "objectives/moco_v3.h"

#include "engine/ops.h"

namespace tacit {
namespace {

MocoV3Loss contrast_with_batch(const Tensor& queries, const Tensor& keys, double temperature) {
  const Tensor logits = matmul(queries, all_gather(keys), {.b = true}) / temperature;
  const Tensor column = row_numbers(logits.graph(), logits.size(1));
  const Tensor own = equal(local_rows(column), column.reshaped({logits.size(1)}));
  const Tensor positive = sum(logits * own, 1);
  return {2 * temperature * mean(logsumexp(logits, 1) - positive), mean(equal(max(logits, 1), positive))};
}

}  // namespace

MocoV3Loss moco_v3_loss(const CrossedViews& views, double temperature) {
  const MocoV3Loss one = contrast_with_batch(views.predictions[0], views.targets[0], temperature);
  const MocoV3Loss other = contrast_with_batch(views.predictions[1], views.targets[1], temperature);
  return {one.loss + other.loss, (one.accuracy + other.accuracy) / 2};
}

}  // namespace tacit
