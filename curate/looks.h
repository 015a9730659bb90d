// What an audit learns from the pixels themselves.
#pragma once

#include <memory>

#include "curate/sketch.h"
#include "data/dataset.h"
#include "run/observer.h"

namespace tacit {

struct Look {
  Sketch sketch;
  ImageSize size;
  int64_t bytes;  // Of its file.
  bool blank;     // Of one colour, but for noise.
};
// By row. Null for an image that cannot be read, as when features came without their files.
using Looks = std::vector<std::unique_ptr<const Look>>;

Looks look_at(const Dataset& images, const std::vector<int64_t>& indices, const PixelFormat& pixels, int threads,
              Observer& observer);

}  // namespace tacit
