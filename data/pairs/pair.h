// Two images of one surface, and how their pixels correspond. Coordinates are (x, y) pixel indices.
#pragma once

#include <cmath>
#include <vector>

#include "data/image.h"

namespace tacit {

// Distances along the surface from pixels of one image, in the mesh's units. 0 means unknown or background.
struct Geodesics {
  static constexpr int64_t keypoint_count = 256, centre_count = 4;

  std::vector<float> keypoints;      // [256, 2]
  std::vector<float> matrix;         // [128, 128]: from keypoint i to keypoint 128 + j.
  std::vector<float> centres;        // [4, 2]
  std::vector<float> maps;           // [height, width, 4]: from each centre to every pixel of this image.
  std::vector<float> cross_centres;  // [4, 2]
  std::vector<float> cross_maps;     // [height, width, 4]: from each of those to every pixel of the other image.
};

struct PairSide {
  std::vector<uint8_t> rgb;   // [height, width, 3]
  std::vector<uint8_t> mask;  // [height, width]: 1 for foreground.
  Geodesics geodesics;        // Empty in a set that has none.
  std::vector<float> rest;    // [height, width, 3]: each pixel's place on the unposed mesh, in rendered pairs only.
  std::vector<float> levels;  // [height, width, bands], where a network reads those. `rgb` is then only to look at.

  int bands() const { return levels.empty() ? 3 : static_cast<int>(levels.size() / (rgb.size() / 3)); }
};

// Stands for a flow that nobody knows, as in .flo files. Such a pixel is never `visible`.
inline constexpr float unknown_flow = 1e10F;
inline bool is_known_flow(float x, float y) { return std::abs(x) < 1e9F && std::abs(y) < 1e9F; }

struct Pair {
  ImageSize size;
  PairSide source, target;
  std::vector<float> flow;       // [height, width, 2]: source pixel p shows what the target has at p + flow(p).
  std::vector<uint8_t> visible;  // [height, width]: 1 where both images show that point.
};

// A fixed, ordered list of pairs. They have one size, unless the set was opened to keep their own.
class PairSet {
 public:
  virtual ~PairSet() = default;

  virtual int64_t size() const = 0;
  virtual ImageSize image_size() const = 0;
  virtual bool has_geodesics() const = 0;
  // Identifies the contents and their order, wherever they lie.
  virtual uint64_t fingerprint() const = 0;
  // A function of the index alone. Threads may call it at once. Throws InputError, naming the file.
  virtual Pair pair(int64_t index) const = 0;
};

}  // namespace tacit
