// The views that several methods draw.
#pragma once

#include <vector>

#include "data/dataset.h"
#include "data/view.h"
#include "weights/model.h"

namespace tacit {

// Whether a sample of the images has no colour.
bool is_grey(const Dataset& data);

// SimCLR's: a crop of 8% or more, a flip, colour jitter and grey, and for photographs blur. At `strength` 1 the jitter
// is that for ImageNet, and at 0.5 that for CIFAR-10.
ViewRecipe contrastive_view(ImageSize size, double strength, bool blur);

// For grey thumbnails, such as Fashion-MNIST's: a crop of 30% or more, a flip, and changes of light.
ViewRecipe grey_view(ImageSize size);

// For a pretrained start: crops with small changes of light, which leave colour as a cue.
inline constexpr RandomCrop gentle_crop{0.2};
inline constexpr double gentle_jitter = 0.2;
ViewRecipe gentle_view(ImageSize size);

// --min-crop and --view-sizes.
SettingSpecs view_settings();
RandomCrop resolve_crop(Settings& settings, double min_area);
// For `Recipe::view_scales`. Throws InputError.
std::vector<double> resolve_view_scales(Settings& settings, const Model& model);

// Whether it can be shown images of other sizes than its own. The second throws InputError, starting with `asker`.
bool takes_any_size(const Model& model);
void require_any_size(const Model& model, const std::string& asker);

// Two large views, and then `small_count` small ones.
std::vector<ViewRecipe> multi_crop(const ViewRecipe& large, const ViewRecipe& small, int64_t small_count);

}  // namespace tacit
