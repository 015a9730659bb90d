#include "objectives/distill.h"

namespace tacit {
namespace {

// [N, D] -> [1, D], over all ranks' rows.
Tensor mean_row(const Tensor& x) { return sum_over_ranks(mean(x, 0)) / x.graph().ranks().count; }

// [N, h, w, D] -> [N, rows * columns, D]. The two grids cover the same area, as with align_corners=False in PyTorch.
Tensor on_grid(const Tensor& maps, int64_t rows, int64_t columns) {
  if (maps.size(1) == rows && maps.size(2) == columns) return maps;
  const auto centre = [](int64_t cell, int64_t cells, int64_t pixels) {
    return (static_cast<double>(cell) + 0.5) * static_cast<double>(pixels) / static_cast<double>(cells) - 0.5;
  };
  std::vector<double> centres;
  for (int64_t cell = 0; cell < rows * columns; ++cell) {
    centres.push_back(centre(cell % columns, columns, maps.size(2)));
    centres.push_back(centre(cell / columns, rows, maps.size(1)));
  }
  const Tensor points = maps.graph().constant(Array::of({1, rows * columns, 2}, centres));
  return bilinear(maps, broadcast_to(points, {maps.size(0), rows * columns, 2}));
}

}  // namespace

Tensor feature_loss(const Tensor& guessed, const Tensor& taught) {
  const Tensor targets = stop_gradient(l2_normalize(taught - mean_row(taught)));
  return 1 - mean(sum(l2_normalize(guessed) * targets, 1));
}

Tensor at_each_place(const Subnetwork& head, const Tensor& maps) {
  const Tensor rows = head(maps.reshaped({maps.count() / maps.size(3), maps.size(3)}));
  return rows.reshaped({maps.size(0), maps.size(1), maps.size(2), rows.size(1)});
}

PatchLoss patch_loss(const Tensor& guessed, const Tensor& taught) {
  const Shape flat{taught.count() / taught.size(3), taught.size(3)};
  const Tensor targets = stop_gradient(taught).reshaped(flat);
  const Tensor error = on_grid(guessed, taught.size(1), taught.size(2)).reshaped(flat) - targets;
  const Tensor loss = mean(error * error), centred = targets - mean_row(targets);
  return {loss, stop_gradient(loss) / (mean(mean_row(centred * centred)) + 1e-12)};
}

}  // namespace tacit
