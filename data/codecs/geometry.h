// Turning and shrinking decoded pixels, whether they are 8-bit RGB or 16-bit levels.
#pragma once

#include "data/image.h"

namespace tacit::formats {

// How EXIF's orientations 1 to 8 turn stored pixels upright: mirror the stored axes, then perhaps swap them.
struct Turn {
  explicit Turn(int orientation)
      : swap(orientation >= 5),
        mirror_x(orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8),
        mirror_y(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {}

  ImageSize apply(ImageSize size) const { return swap ? ImageSize{size.width, size.height} : size; }
  Pixels apply(const Pixels& stored, ReusedBuffer& buffer) const;
  Box stored_box(const Box& upright, ImageSize stored) const;

  bool swap, mirror_x, mirror_y;
};

// Each pixel of the result is the mean of a block of the source.
Pixels average_blocks(const Pixels& source, int factor, ReusedBuffer& buffer);

}  // namespace tacit::formats
