#include "methods/common/views.h"

#include <fmt/core.h>

#include "data/decoder.h"
#include "engine/error.h"
#include "models/architecture.h"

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

SettingSpecs view_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {{"min-crop", real, result, "The least share of the image in a large view; default: the recipe's", 0.01, 1},
          {.name = "view-sizes",
           .type = text,
           .role = result,
           .help = "The short side of the large views in each equal part of the run, as in 16,24,32; default: "
                   "--image-size throughout",
           .min = 4,
           .max = 4096,
           .several = true}};
}

RandomCrop resolve_crop(Settings& settings, double min_area) { return {settings.real("min-crop", min_area)}; }

std::vector<double> resolve_view_scales(Settings& settings, const Model& model) {
  constexpr size_t most_parts = 16;
  if (!settings.given("view-sizes")) return {};
  const std::string origin = settings.origin("view-sizes");
  require_any_size(model, origin);
  const int own = std::min(model.image_size.height, model.image_size.width);
  std::vector<double> scales;
  for (const int64_t side : settings.list<int64_t>("view-sizes", {})) {
    if (side > own) {
      throw InputError(fmt::format("{} has {}, and the model's images are {}. Lower it, or raise --image-size.", origin,
                                   side, to_string(model.image_size)));
    }
    scales.push_back(static_cast<double>(side) / own);
  }
  if (scales.size() > most_parts) throw InputError(fmt::format("{} takes at most {} sizes.", origin, most_parts));
  return scales;
}

bool takes_any_size(const Model& model) { return !architecture_of(model.arch).one_image_size; }

void require_any_size(const Model& model, const std::string& asker) {
  if (takes_any_size(model)) return;
  throw InputError(fmt::format("{} needs a network that takes images of any size, which {} does not. Leave it out.",
                               asker, model.arch));
}

std::vector<ViewRecipe> multi_crop(const ViewRecipe& large, const ViewRecipe& small, int64_t small_count) {
  std::vector<ViewRecipe> views(2, large);
  views.insert(views.end(), small_count, small);
  return views;
}

}  // namespace tacit
