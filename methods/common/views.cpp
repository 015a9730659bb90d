#include "methods/common/views.h"

#include "data/decoder.h"

namespace tacit {

bool is_grey(const Dataset& data) {
  constexpr int64_t sample = 32;
  if (const StoredBands usual = data.band_census().usual; usual.count != 3 || usual.type > SampleType::u16) {
    return usual.count == 1;
  }
  ImageReader reader;
  for (int64_t index = 0; index < data.size(); index += (data.size() + sample - 1) / sample) {
    try {
      reader.open(data, index);
      const Pixels pixels = reader.decode();
      for (int y = 0; y < pixels.size.height; ++y) {
        for (int x = 0; x < pixels.size.width; ++x) {
          if (const uint8_t* rgb = pixels.at(y, x); rgb[0] != rgb[1] || rgb[0] != rgb[2]) return false;
        }
      }
    } catch (const BadImage&) {
      continue;  // The loader names it.
    }
  }
  return true;
}

ViewRecipe contrastive_view(ImageSize size, double strength, bool blur) {
  const double most = 0.8 * strength;
  ViewRecipe view{size, RandomCrop{0.08}, 0.5, {ColorJitter{0.8, most, most, most, 0.2 * strength}, Grey{0.2}}};
  if (blur) view.effects.emplace_back(Blur{0.5});
  return view;
}

ViewRecipe grey_view(ImageSize size) { return {size, RandomCrop{0.3}, 0.5, {ColorJitter{0.8, 0.4, 0.4, 0, 0}}}; }

ViewRecipe gentle_view(ImageSize size) {
  return {size, gentle_crop, 0.5, {ColorJitter{0.8, gentle_jitter, gentle_jitter, 0, 0}}};
}

std::vector<ViewRecipe> multi_crop(const ViewRecipe& large, const ViewRecipe& small, int64_t small_count) {
  std::vector<ViewRecipe> views(2, large);
  views.insert(views.end(), small_count, small);
  return views;
}

}  // namespace tacit
