// Distances along a mesh's surface, from a table.
#pragma once

#include "data/pairs/synthetic/mesh.h"

namespace tacit::synthetic {

// Holds the distance between every two landmarks: all the vertices of a small mesh, or evenly spread ones of a large
// mesh. Distances between landmarks are about 1% too long, and others are off by about the landmarks' spacing.
class GeodesicTable {
 public:
  // The mesh is one connected piece, at most 5 units across along its surface.
  GeodesicTable(const Mesh& mesh, int threads, int most_landmarks = 4000);

  // A point of the surface, as a blend of landmarks.
  struct Place {
    std::array<int32_t, 3> landmarks;
    std::array<float, 3> weights;
  };
  Place place(const Mesh& mesh, const SurfacePoint& point) const;

  // Fills `out`, which is as long as `to`. No distance is under 1e-6, as 0 means unknown.
  void distances(const Place& from, std::span<const Place> to, std::span<float> out) const;

 private:
  std::vector<int32_t> landmark_of_;  // The nearest to each vertex.
  int64_t count_ = 0;
  std::vector<int16_t> table_;  // [landmarks, landmarks], in fixed point, to stay in the cache.
};

}  // namespace tacit::synthetic
