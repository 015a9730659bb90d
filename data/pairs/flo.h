// Files of optical flow: Middlebury's .flo, and KITTI's PNG.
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
// Of 16-bit RGB, as 2^15 + 64 x, 2^15 + 64 y and whether the flow is known. Where it is not, it is `unknown_flow`.
FlowField parse_kitti_flow(std::string_view bytes, std::string_view file);

// The bytes of a .flo file.
std::string to_flo(ImageSize size, std::span<const float> flow);

}  // namespace tacit
