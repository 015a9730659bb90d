// One view at a time, on the calling thread: what a loader's workers call.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ops/views.h"

namespace tacit::cpu {

// Enough for any plan. Most of it is touched only by very wide sources.
size_t view_scratch_bytes(int height, int width);

// view: RGB [height, width, 3]. `scratch` is aligned to 4 bytes.
void render_view(const ViewPlan& plan, const uint8_t* pixels, int height, int width, uint8_t* view, void* scratch);

}  // namespace tacit::cpu
