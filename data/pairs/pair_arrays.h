// The arrays of a geodesics file, for its reader and its writer.
#pragma once

#include "data/pairs/pair.h"
#include "engine/array.h"

namespace tacit {

struct GeodesicArray {
  enum class Kind : uint8_t { keypoints, centres, matrix, maps };

  const char* key;  // After "source_" or "target_".
  std::vector<float> Geodesics::*values;
  Kind kind;

  bool holds_pixels() const { return kind == Kind::keypoints || kind == Kind::centres; }
  Shape shape(ImageSize size) const {
    switch (kind) {
      case Kind::keypoints: return {Geodesics::keypoint_count, 2};
      case Kind::centres: return {Geodesics::centre_count, 2};
      case Kind::matrix: return {Geodesics::keypoint_count / 2, Geodesics::keypoint_count / 2, 1};
      default: return {size.height, size.width, Geodesics::centre_count};
    }
  }
};

inline constexpr std::array<GeodesicArray, 6> geodesic_arrays = {{
    {"geo_keypoints", &Geodesics::keypoints, GeodesicArray::Kind::keypoints},
    {"geodesic_matrix", &Geodesics::matrix, GeodesicArray::Kind::matrix},
    {"geo_centers", &Geodesics::centres, GeodesicArray::Kind::centres},
    {"geodesic_maps", &Geodesics::maps, GeodesicArray::Kind::maps},
    {"cross_geo_centers", &Geodesics::cross_centres, GeodesicArray::Kind::centres},
    {"cross_geodesic_maps", &Geodesics::cross_maps, GeodesicArray::Kind::maps},
}};

}  // namespace tacit
