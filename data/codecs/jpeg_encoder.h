#pragma once

#include <string>

#include "data/image.h"

namespace tacit {

// The bytes of a JPEG file. `quality` is 1 to 100.
std::string encode_jpeg(const Pixels& pixels, int quality);

}  // namespace tacit
