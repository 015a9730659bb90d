// Tags in the directories that EXIF and cameras' raw files take from TIFF, and that libtiff will not open.
#pragma once

#include "data/codecs/formats.h"

namespace tacit::formats {

// 1 where the EXIF block has none, or is damaged.
int exif_orientation(Bytes exif);

// A colour filter array's samples, or DNG's "linear raw".
constexpr bool is_sensor_photometric(uint32_t photometric) { return photometric == 32803 || photometric == 34892; }

// Whether a file that starts as a TIFF is a DNG, NEF, ARW, PEF or the like, whose first image is only a thumbnail.
bool is_tiff_of_camera(Bytes file);

}  // namespace tacit::formats
