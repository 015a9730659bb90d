// The samples of one TIFF page, from its strips or tiles, and unpacked from any width.
#pragma once

#include "data/codecs/tiff_file.h"

namespace tacit::formats {

// The narrowest that holds the page's samples. Throws BadImage if none does.
SampleType sample_type_of(const TiffPage& page);

// Where one of each pixel's samples is to go.
struct TiffTarget {
  int sample;
  uint8_t* out;  // [box.height, box.width], of the page's sample type.
};

// Reads a box of the current page, which may be empty. Whether it throws does not depend on the box.
// `no_data` fills what a sparse file leaves out.
void read_tiff_samples(TiffFile& file, const Box& box, std::span<const TiffTarget> targets, double no_data,
                       ReusedBuffer& scratch);

}  // namespace tacit::formats
