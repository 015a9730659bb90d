// Brings a loader's images into a graph: as finished views, or on a GPU as decoded pixels and the
// plans from which the graph renders the views.
#pragma once

#include <optional>

#include "train/session.h"

namespace tacit {

class ViewSource {
 public:
  // Without a data set, every batch is the same noise. `spare_bytes` of device memory may be used to
  // keep the decoded set there.
  ViewSource(const Session& session, const std::shared_ptr<const Dataset>& dataset, LoaderOptions options,
             size_t spare_bytes = 0);

  // Adds the graph's inputs. Returns 8-bit [rows, height, width, 3] for each recipe.
  std::vector<Tensor> trace(Graph& graph) const;
  // Waits for the next batch, and returns the feeds of those inputs. They last until the next call.
  std::vector<Feed> next();
  // The image in each row of that batch, or -1.
  std::span<const int64_t> indices() const { return indices_; }

  // On a CPU, before the first batch.
  void limit_cache(size_t bytes) { options_.cache_bytes = std::min(options_.cache_bytes, bytes); }
  bool resident() const { return resident_ != nullptr; }

 private:
  Shape view_shape(const ViewRecipe& recipe) const;
  std::vector<Feed> noise();

  std::shared_ptr<const Dataset> dataset_;
  LoaderOptions options_;
  std::optional<Loader> loader_;  // On a CPU, not before the first batch: a step that is too large is refused first.
  std::vector<Array> noise_;
  Buffer resident_;
  std::span<const int64_t> indices_;
};

}  // namespace tacit
