#include "objectives/distill.h"

namespace tacit {
namespace {

// [N, ...] -> [1, ...], over all ranks' rows.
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
  // Sums go an axis at a time, as a GPU gives each result to one block of threads.
  const auto mean_squares = [](const Tensor& x) { return mean(mean(x * x, 2), 1); };  // [N, places, D] -> [N, 1, 1]
  const Tensor targets =
      stop_gradient(taught).reshaped({taught.size(0), taught.size(1) * taught.size(2), taught.size(3)});
  const Tensor loss =
      mean(mean_squares(on_grid(guessed, taught.size(1), taught.size(2)).reshaped(targets.shape()) - targets));
  const Tensor variance = mean(mean_row(mean_squares(targets - mean_row(mean(targets, 1)))));
  return {loss, stop_gradient(loss) / (variance + 1e-12)};
}

}  // namespace tacit
