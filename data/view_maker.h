// From an image's index to its views, or to their plans: the work of one loader thread.
#pragma once

#include <atomic>
#include <vector>

#include "data/band_view.h"
#include "data/cache.h"
#include "data/decoder.h"
#include "data/view.h"

namespace tacit {

class ViewMaker {
 public:
  // `cache` may be null. All three must outlive the maker.
  ViewMaker(const Dataset& dataset, std::span<const ViewRecipe> recipes, ImageCache* cache);

  // Draws every recipe's view of one image, and decodes the part that they read. Throws BadImage.
  // `file` is the image, if it has been read already. It must last as long as the views are used.
  void draw(int64_t index, Random random, const std::optional<StoredImage>& file = {});

  // The rest refer to the last image drawn.

  // view: the recipe's `bytes()`, aligned for floats.
  void render(size_t recipe, uint8_t* view);

  // Plans are for pictures alone.

  // A plan that reads from the cache's contents. The image must be there.
  ViewPlan cached_plan(size_t recipe) const;

  // Appends the pixels that the views read to `blob`, whose first `used` bytes are taken, and gives a plan
  // for each recipe. It adds at most `most_packed_bytes`.
  std::span<const ViewPlan> pack(uint8_t* blob, std::atomic<size_t>& used);
  static size_t most_packed_bytes(std::span<const ViewRecipe> recipes);

 private:
  // A plan that reads from `base`, given a copy of `region_` inside that memory.
  ViewPlan locate(size_t recipe, const Pixels& region, const uint8_t* base) const;

  const Dataset& dataset_;
  std::span<const ViewRecipe> recipes_;
  ImageCache* cache_;
  ImageReader reader_;
  ReusedBuffer scratch_;
  BandRenderer bands_;

  std::vector<DrawnView> views_;
  std::vector<ViewPlan> packed_;
  Box region_;     // Of the reduced image: it bounds the views' sources.
  Pixels pixels_;  // That region.
};

}  // namespace tacit
