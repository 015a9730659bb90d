#include "objectives/simclr.h"

#include "engine/ops.h"
#include "objectives/neighbours.h"

namespace tacit {

SimclrLoss simclr_loss(const Tensor& projections, double temperature, int64_t views) {
  Graph& graph = projections.graph();
  const int64_t rows = projections.size(0), images = rows / views, ranks = graph.ranks().count;
  const Tensor z = l2_normalize(projections), scaled = z / temperature;
  // Of each of all ranks' rows, [ranks * rows, 1].
  const Tensor image =
      broadcast_to(row_numbers(graph, ranks * images).reshaped({ranks, 1, images}), {ranks, views, images})
          .reshaped({ranks * rows, 1});
  const Tensor same_image = equal(local_rows(image), image.reshaped({ranks * rows}));
  const Tensor rivals = matmul(scaled, all_gather(z), {.b = true}) - 1e9 * same_image;

  Tensor partners;  // [rows, views - 1]
  for (int64_t shift = images; shift < rows; shift += images) {
    const Tensor logit = sum(scaled * concat(slice(z, 0, shift, rows - shift), slice(z, 0, 0, shift), 0), 1);
    partners = partners ? concat(partners, logit, 1) : logit;
  }
  // -ln(e^partner / (e^partner + the sum of e^rival)) is softplus(margin).
  const Tensor margin = (logsumexp(rivals, 1) - partners).reshaped({partners.count(), 1});
  return {mean(logsumexp(concat(margin, full(graph, margin.shape(), 0), 1), 1)),
          mean(greater(partners, max(rivals, 1)))};
}

}  // namespace tacit
