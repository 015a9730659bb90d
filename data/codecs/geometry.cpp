#include "data/codecs/geometry.h"

#include <array>
#include <cstring>

namespace tacit::formats {
namespace {

// The means of `group` neighbouring bands at a time, whose sums then stay in registers.
template <class Level, int group>
void average_levels(const Pixels& source, int factor, Level* out) {
  const int bands = source.pixel_bytes / static_cast<int>(sizeof(Level));
  const int64_t step = group == 3 ? 3 : bands;
  for (int top = 0; top < source.size.height; top += factor) {
    const int height = std::min(factor, source.size.height - top);
    for (int left = 0; left < source.size.width; left += factor) {
      const int width = std::min(factor, source.size.width - left);
      const double share = 1.0 / (1.0 * height * width);
      for (int band = 0; band < step; band += group) {
        std::array<int64_t, group> sums{};
        for (int y = top; y < top + height; ++y) {
          const Level* row = reinterpret_cast<const Level*>(source.at(y, left)) + band;
          for (int64_t i = 0; i < step * width; i += step) {
            sums[0] += row[i];
            if constexpr (group == 3) sums[1] += row[i + 1], sums[2] += row[i + 2];
          }
        }
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative.
        const auto mean = [&](int64_t sum) { return static_cast<Level>(share * sum + 0.5); };
        *out++ = mean(sums[0]);
        if constexpr (group == 3) *out++ = mean(sums[1]), *out++ = mean(sums[2]);
      }
    }
  }
}

}  // namespace

Box Turn::stored_box(const Box& upright, ImageSize stored) const {
  Box box = swap ? Box{upright.left, upright.top, apply(upright.size)} : upright;
  if (mirror_y) box.top = stored.height - box.bottom();
  if (mirror_x) box.left = stored.width - box.right();
  return box;
}

Pixels Turn::apply(const Pixels& stored, ReusedBuffer& buffer) const {
  if (!swap && !mirror_x && !mirror_y) return stored;
  const ImageSize size = apply(stored.size);
  const uint8_t* corner = stored.at(mirror_y ? stored.size.height - 1 : 0, mirror_x ? stored.size.width - 1 : 0);
  int64_t down = mirror_y ? -stored.row_bytes : stored.row_bytes;
  int64_t across = mirror_x ? -stored.pixel_bytes : stored.pixel_bytes;
  if (swap) std::swap(down, across);
  uint8_t* const upright = buffer.reserve(stored.bytes());
  const auto copy = [=](auto pixel_bytes) {
    uint8_t* out = upright;
    for (int y = 0; y < size.height; ++y) {
      for (int x = 0; x < size.width; ++x, out += pixel_bytes) {
        std::memcpy(out, corner + y * down + x * across, pixel_bytes);
      }
    }
  };
  if (stored.pixel_bytes == 3) {
    copy(std::integral_constant<int, 3>());  // A known size spares a call for each pixel.
  } else {
    copy(stored.pixel_bytes);
  }
  return {upright, size, stored.pixel_bytes};
}

Pixels average_blocks(const Pixels& source, int factor, ReusedBuffer& buffer) {
  if (factor == 1) return source;
  const ImageSize size = source.size.reduced(factor);
  uint8_t* const reduced = buffer.reserve(source.pixel_bytes * size.pixels());
  if (source.pixel_bytes == 3) {
    average_levels<uint8_t, 3>(source, factor, reduced);
  } else {
    average_levels<uint16_t, 1>(source, factor, reinterpret_cast<uint16_t*>(reduced));
  }
  return {reduced, size, source.pixel_bytes};
}

}  // namespace tacit::formats
