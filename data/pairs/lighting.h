// What differs between two exposures of one scene, beside the motion: light, focus and noise.
#pragma once

#include <vector>

#include "data/image.h"
#include "engine/random.h"

namespace tacit {

// Both are levels [height, width, bands], and stay within 0 to 1. They get one look, which may be dark or grey, and
// then each its own gain, gamma, colour cast, shading, blur and noise.
void relight(std::vector<float>& first, std::vector<float>& second, ImageSize size, Random random);

}  // namespace tacit
