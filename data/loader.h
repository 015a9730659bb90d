// Makes one rank's share of each batch on worker threads. A batch is a function of the seed and the
// step: the ranks, the threads and the cache never change a pixel.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "data/cache.h"
#include "data/dataset.h"
#include "data/view.h"
#include "engine/communicator.h"

namespace tacit {

// The image for one row of a step's global batch. Threads call it at once, and it keeps no state.
using Sampler = std::function<int64_t(int64_t step, int64_t row)>;

struct LoaderOptions {
  std::vector<ViewRecipe> views;
  int64_t batch = 0;  // Over all ranks; rank r has rows r * batch / ranks onwards.
  Ranks ranks;
  // Training: a new permutation each epoch of size / batch steps, and an unreadable image is replaced.
  // Otherwise the images come once, in order, and an unreadable one leaves a blank row.
  bool training = true;
  // Takes the place of the permutations. An unreadable image is then replaced by one of its own class.
  Sampler sampler;
  uint64_t seed = 0;
  int64_t first_step = 0;
  int threads = 1;
  size_t cache_bytes = 0;
  std::shared_ptr<ImageCache> cache;  // In place of one of its own. Its other users have the same data and views.
  // It makes as many batches ahead as fit in these bytes: at least 2, and at most 64.
  size_t ahead_bytes = 0;
  int reading_threads = 0;  // They read files ahead of the threads that decode them.
  // Called on the thread that calls `next`, once for each unreadable image, and on one rank only.
  std::function<void(const std::string& name, const std::string& reason)> on_unreadable;
  // `next` throws InputError once more than this share of the data set has proved unreadable. Unless
  // the share is 0, ten such images are always let pass.
  double max_unreadable_share = 0.1;
  // Where these are only some of the data set's images: how many more it has, and how many of those proved unreadable.
  int64_t images_elsewhere = 0, unreadable_elsewhere = 0;

  // Leaves the rendering to op::RenderViews, so that the workers only decode and draw.
  bool plans_only = false;
  // With `plans_only`: `cache` holds every readable image, and the plans read its contents.
  bool resident = false;
  // With `plans_only`, optional: memory for a batch's `pixels` that the device reads by itself. Those pixels then stay
  // valid for one more call of `next`, as two steps may be in flight.
  std::function<std::shared_ptr<std::byte>(size_t bytes)> allocate_pixels;

  // No batch's `pixels` are larger.
  size_t pixels_capacity() const;
  // From `allocate_pixels`, or else ordinary.
  std::shared_ptr<uint8_t[]> memory_for_pixels(size_t bytes) const;
};

struct Batch {
  std::vector<std::span<const uint8_t>> views;  // One for each recipe: [rows, its `bytes()`].
  std::span<const int64_t> indices;             // [rows]: the image in each row, or -1 for a blank one.
  // With `plans_only`, these take the place of `views`.
  std::vector<std::span<const ViewPlan>> plans;  // One for each recipe: [rows].
  std::span<const uint8_t> pixels;               // What the plans read, unless the data set is resident.
};

class Loader {
 public:
  Loader(DatasetPtr dataset, LoaderOptions options);
  ~Loader();

  // Waits for the next step's batch, which stays valid until the following call.
  // A loader that is not training has ceil(size / batch) of them, the last padded with blank rows.
  const Batch& next();

 private:
  class Workers;
  std::unique_ptr<Workers> workers_;
};

}  // namespace tacit
