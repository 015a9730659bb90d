// Whether two images are one picture, by their pixels. Features cannot tell: to a network, two photographs of like
// flowers may be closer than a photograph and its recoloured crop.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tacit {

// A whole image, stretched to a square, as the mean of its bands.
struct Sketch {
  static constexpr int side = 64;
  std::array<uint8_t, static_cast<size_t>(side) * side> levels;
};

// From -1 to 1: how well the directions of their edges agree, where they agree best. Either may be mirrored, and be a
// crop of the other down to half of each side. Sizes, brightness and contrast count for nothing.
float likeness(const Sketch& a, const Sketch& b);
// The same as they lie, which is far quicker.
float likeness_in_place(const Sketch& a, const Sketch& b);

}  // namespace tacit
