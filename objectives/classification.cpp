#include "objectives/classification.h"

#include <numeric>

#include "engine/ops.h"

namespace tacit {

Classification classification(const Tensor& logits, const Tensor& labels) {
  require(logits.rank() == 2 && labels.dtype() == DType::i32 && labels.shape() == Shape{logits.size(0)},
          "classification", "logits [N, classes] and i32 labels [N]", {logits, labels});
  Graph& graph = logits.graph();
  const int64_t classes = logits.size(1);
  std::vector<float> numbers(classes);
  std::iota(numbers.begin(), numbers.end(), 0.F);
  const Tensor column = graph.constant(Array::of({classes}, numbers));
  const Tensor label = gather_rows(column.reshaped({classes, 1}), labels);  // [N, 1]
  const Tensor own = sum(logits * equal(label, column), 1);                 // [N, 1]: the true class's logit.

  const Tensor ahead = sum(greater(logits, own) + equal(logits, own) * greater(label, column), 1);
  const auto within = [&](double places) { return mean(greater(full(graph, {}, places), ahead)); };
  return {mean(logsumexp(logits, 1) - own), within(1), within(5)};
}

}  // namespace tacit
