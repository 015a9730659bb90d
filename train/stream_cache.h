// The decoded images of a training stream: one cache for the ranks of a machine, and on a GPU all of them if they fit.
#pragma once

#include "run/session.h"

namespace tacit {

struct StreamCache {
  std::shared_ptr<ImageCache> images;  // Null where there is none.
  bool resident = false;               // It holds every readable image, and the device has room for them.
};

// All ranks call it together. Each brings `host_bytes` to its machine's cache, and has `device_bytes` to keep a copy
// in.
StreamCache open_stream_cache(const Session& session, const Dataset& dataset, std::span<const ViewRecipe> views,
                              size_t host_bytes, size_t device_bytes);

}  // namespace tacit
