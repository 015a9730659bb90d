#pragma once

#include "data/pairs/pair.h"

namespace tacit {

// Images and flow bilinearly, and the rest by the nearest pixel. Flow and coordinates are scaled with the sides.
Pair resized(Pair pair, ImageSize to);

}  // namespace tacit
