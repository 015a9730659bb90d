// The views that several methods draw.
#pragma once

#include <vector>

#include "data/dataset.h"
#include "data/view.h"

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

// Two large views, and then `small_count` small ones.
std::vector<ViewRecipe> multi_crop(const ViewRecipe& large, const ViewRecipe& small, int64_t small_count);

}  // namespace tacit
