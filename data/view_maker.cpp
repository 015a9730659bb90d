#include "data/view_maker.h"

#include "kernels/cpu/views.h"

namespace tacit {
namespace {

size_t view_bytes(std::span<const ViewRecipe> recipes) {
  size_t bytes = 0;
  for (const ViewRecipe& recipe : recipes) bytes += recipe.size.rgb_bytes();
  return bytes;
}

}  // namespace

ViewMaker::ViewMaker(const Dataset& dataset, std::span<const ViewRecipe> recipes, ImageCache* cache)
    : dataset_(dataset),
      recipes_(recipes),
      cache_(cache),
      reader_(recipes.front().pixels),
      views_(recipes.size()),
      packed_(recipes.size()) {}

void ViewMaker::draw(int64_t index, Random random, const std::optional<StoredImage>& file) {
  const auto cached = cache_ != nullptr ? cache_->find(index) : std::nullopt;
  const ImageSize size = cached ? cached->size : file ? reader_.Decoder::open(*file) : reader_.open(dataset_, index);
  const int reduction = reduction_for(recipes_, size);
  for (size_t i = 0; i < recipes_.size(); ++i) {
    views_[i] = draw_view(recipes_[i], size, reduction, random);
    region_ = i == 0 ? views_[i].source : bounding_box(region_, views_[i].source);
  }

  const ImageSize reduced = size.reduced(reduction);
  const int pixel_bytes = recipes_.front().pixels.pixel_bytes();
  if (cached) {
    pixels_ = Pixels{cached->pixels, reduced, pixel_bytes}.crop(region_);
  } else if (cache_ != nullptr && cache_->has_room(reduced.pixels() * pixel_bytes)) {
    const Pixels whole = reader_.decode(reduction);
    cache_->insert(index, size, whole);
    pixels_ = whole.crop(region_);
  } else {
    pixels_ = reader_.decode(reduction, region_);
  }
}

ViewPlan ViewMaker::locate(size_t recipe, const Pixels& region, const uint8_t* base) const {
  const Box& source = views_[recipe].source;
  ViewPlan plan = views_[recipe].plan;
  plan.offset = region.at(source.top - region_.top, source.left - region_.left) - base;
  plan.row_bytes = static_cast<int32_t>(region.row_bytes);
  return plan;
}

void ViewMaker::render(size_t recipe, uint8_t* view) {
  const auto [height, width] = recipes_[recipe].size;
  if (!recipes_[recipe].pixels.is_picture()) {
    const Box& source = views_[recipe].source;
    const Pixels box = pixels_.crop({source.top - region_.top, source.left - region_.left, source.size});
    return bands_.render(views_[recipe], box, {height, width}, reinterpret_cast<float*>(view));
  }
  cpu::render_view(locate(recipe, pixels_, pixels_.data), pixels_.data, height, width, view,
                   scratch_.reserve(cpu::view_scratch_bytes(height, width)));
}

ViewPlan ViewMaker::cached_plan(size_t recipe) const { return locate(recipe, pixels_, cache_->contents().data()); }

// Two views of 224 pixels allow a region of 300,000, which nearly all of ImageNet's images are within.
size_t ViewMaker::most_packed_bytes(std::span<const ViewRecipe> recipes) { return 3 * view_bytes(recipes); }

std::span<const ViewPlan> ViewMaker::pack(uint8_t* blob, std::atomic<size_t>& used) {
  if (const size_t bytes = region_.size.rgb_bytes(); bytes <= most_packed_bytes(recipes_)) {
    uint8_t* copy = blob + used.fetch_add(bytes);
    pixels_.copy_to(copy);
    for (size_t i = 0; i < recipes_.size(); ++i) packed_[i] = locate(i, {copy, region_.size}, blob);
    return packed_;
  }
  // Too large to send: resize here, which gives the same bytes, and leave the later stages.
  for (size_t i = 0; i < recipes_.size(); ++i) {
    const auto [height, width] = recipes_[i].size;
    ViewPlan& plan = packed_[i] = views_[i].plan;
    plan.offset = static_cast<int64_t>(used.fetch_add(recipes_[i].size.rgb_bytes()));
    plan.row_bytes = 3 * width;
    plan.x = {width, 0, static_cast<float>(width)};
    plan.y = {height, 0, static_cast<float>(height)};
    plan.mirrored = 0;
    plan.filter = ResizeFilter::fast;
    ViewPlan& resize = views_[i].plan;
    resize = {.x = resize.x, .y = resize.y, .mirrored = resize.mirrored, .filter = resize.filter};
    render(i, blob + plan.offset);
  }
  return packed_;
}

}  // namespace tacit
