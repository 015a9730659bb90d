// Which of a TIFF's directories hold its image.
#pragma once

#include "data/codecs/tiff_file.h"

namespace tacit::formats {

struct TiffPages {
  std::vector<TiffPlace> places;  // One, unless the pages are the image's bands,
  bool rows = false;              // or its rows, each of them [width, bands].
};

// Moves from the first directory to the first that is neither a reduced copy nor a mask.
void go_to_full_image(TiffFile& file);

// The current page, and those that make one image with it. It leaves the file at any directory.
TiffPages find_pages(TiffFile& file);

}  // namespace tacit::formats
