// Brings a loader's images into a graph: as finished views, or on a GPU as decoded pictures and the
// plans from which the graph renders the views.
#pragma once

#include <optional>

#include "run/session.h"

namespace tacit {

// An input for `rows` finished views of this size and format.
Tensor input_of_views(Graph& graph, int64_t rows, ImageSize size, const PixelFormat& format);

class ViewSource {
 public:
  // Without a data set, every batch is the same noise. Resident images are uploaded now.
  ViewSource(const Session& session, const DatasetPtr& dataset, LoaderOptions options);

  // Adds the graph's inputs. Returns [rows, height, width, bands] for each recipe: 8-bit RGB, or fp32 levels.
  std::vector<Tensor> trace(Graph& graph) const;
  // Waits for the next batch, and returns the feeds of those inputs. Launch them before the next call, and collect
  // that run before the call after it.
  std::vector<Feed> next();
  // The image in each row of that batch, or -1.
  std::span<const int64_t> indices() const { return indices_; }

  // Before the first batch, and for images that are not resident.
  void use_cache(std::shared_ptr<ImageCache> cache) { options_.cache = std::move(cache); }
  bool resident() const { return resident_ != nullptr; }

 private:
  int64_t rows() const { return options_.batch / options_.ranks.count; }
  Feed feed_of(std::span<const uint8_t> views) const;
  std::vector<Feed> noise();

  DatasetPtr dataset_;
  LoaderOptions options_;
  std::optional<Loader> loader_;  // Not before the first batch: a step that is too large is refused first.
  std::vector<std::shared_ptr<uint8_t[]>> noise_;
  Buffer resident_;
  std::span<const int64_t> indices_;
};

}  // namespace tacit
