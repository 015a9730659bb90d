#include "objectives/neighbours.h"

#include <fmt/core.h>

#include <numeric>

#include "engine/error.h"
#include "engine/ops.h"

namespace tacit {
namespace {

// Batch norm takes runs of rows, and a run of one view alone would have statistics of its own. So
// the rows go segment by segment, each with its share of every view. Returns where each comes from.
std::vector<int32_t> by_segment(const std::vector<Tensor>& views, int groups) {
  const int ranks = views.front().graph().ranks().count, segments = std::lcm(groups, ranks) / ranks;
  std::vector<int32_t> order;
  for (int segment = 0; segment < segments; ++segment) {
    int32_t first = 0;
    for (const Tensor& view : views) {
      const auto rows = static_cast<int32_t>(view.size(0)), share = rows / segments;
      if (rows % segments != 0) {
        throw InputError(fmt::format(
            "--bn-groups {} must divide a step's labelled images and its unlabelled ones, and does not divide {}.",
            groups, rows * ranks));
      }
      for (int32_t row = 0; row < share; ++row) order.push_back(first + segment * share + row);
      first += rows;
    }
  }
  return order;
}

}  // namespace

std::vector<int32_t> SupportLayout::labels(const std::vector<Tensor>& views) const {
  const int ranks = views.front().graph().ranks().count;
  const int64_t rows = views.front().size(0), images_per_shard = rows * ranks / shards;
  require(rows * ranks % (shards * classes) == 0, "supports", "as many images of each class in each shard",
          {views.front()});
  std::vector<int32_t> result;
  for (int rank = 0; rank < ranks; ++rank) {
    for (size_t view = 0; view < views.size(); ++view) {
      for (int64_t image = rank * rows; image < (rank + 1) * rows; ++image) {
        result.push_back(static_cast<int32_t>((disjoint ? image / images_per_shard * classes : 0) + image % classes));
      }
    }
  }
  return result;
}

Tensor row_numbers(Graph& graph, int64_t count) {
  std::vector<float> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.F);
  return graph.constant(Array::of({count, 1}, numbers));
}

Embeddings EmbeddingNetwork::operator()(const Scope& scope, const std::vector<Tensor>& views) const {
  Tensor images;
  for (const Tensor& view : views) images = images ? concat(images, view, 0) : view;
  const std::vector<int32_t> order = by_segment(views, scope.mode().bn_groups), back = inverse_permutation(order);
  const Tensor h = encoder(scope, gather_rows(images, order));
  const Tensor h_by_view = gather_rows(h, back);
  return {h_by_view, predictor ? gather_rows(predictor(scope, h), back) : h_by_view};
}

}  // namespace tacit
