// How ImageJ, OME and tifffile describe a stack of pages, in the first one's ImageDescription.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tacit::formats {

// No page past these is looked at.
constexpr int64_t max_tiff_pages = 65535;

struct TiffStack {
  // The page of each channel, at the first slice and time, or every page if there are no channels. Empty if the
  // description says nothing. It stops at one more than is allowed.
  std::vector<int64_t> pages;
  bool channels = false;
  bool rows = false;        // Each page is [width, bands]: one row of an array that had its bands last.
  bool contiguous = false;  // The pages may follow the first one's pixels, with no directories of their own.
};

// `height` and `width` are the first page's.
TiffStack described_stack(std::string_view description, int64_t height, int64_t width);

}  // namespace tacit::formats
