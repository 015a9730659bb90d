// Middlebury's .flo format of optical flow.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/image.h"

namespace tacit {

struct FlowField {
  ImageSize size;
  std::vector<float> values;  // [height, width, 2]: x and y, in pixels.
};

// From the bytes of a file. Throws InputError, naming `file`.
FlowField parse_flo(std::string_view bytes, std::string_view file);

// The bytes of a file.
std::string to_flo(ImageSize size, std::span<const float> flow);

}  // namespace tacit
