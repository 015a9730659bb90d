// A ResNet and its image size, for a budget of time.
#pragma once

#include "methods/planning.h"

namespace tacit {

inline constexpr double moco_passes =
    4;  // An image's cost in forward passes: the key's, the query's, and two backward.

// Whether a model would see the images at their own small size.
bool are_thumbnails(const Dataset& images);
// Of the trunk that --arch names, or 0.
int patch_of(Settings& settings);

// Whether the choice below would give MoCo a ResNet of full width.
bool affords_a_resnet(const Dataset& images, const Planning::Budget& budget);

// Chooses the largest that the budget shows each image a hundred times, or two million images in all, if each costs so
// many forward passes. Returns the images that it will see.
double choose_network(Planning& plan, double passes_per_image);

}  // namespace tacit
