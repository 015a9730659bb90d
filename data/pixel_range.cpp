#include "data/pixel_range.h"

namespace tacit {

std::vector<PixelRange> find_ranges(const Dataset& /*dataset*/, std::span<const int> /*bands*/, int /*threads*/) {
  return {};
}

}  // namespace tacit
