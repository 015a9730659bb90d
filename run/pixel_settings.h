// --bands and --pixel-range, as flags and as a model records them.
#pragma once

#include <string>

#include "data/pixel_format.h"
#include "run/settings.h"

namespace tacit {

SettingSpecs pixel_settings();

// What --pixel-range says where unsigned samples are to span all that their files can hold.
inline constexpr const char* full_range_text = "full";

// Each throws InputError, which starts with `origin`.

// Of "4,3,2", "1-8,11", "all" or "rgb", and perhaps "/13" for the bands that the images have. Without that, they have
// `stored`, or if that is 0 any number. The result has no ranges.
PixelFormat parse_bands(const std::string& text, int stored, const std::string& origin);
// Of "LOW:HIGH", or one of those for each of `bands` with commas between. "/LOW:HIGH" after one is for floats.
// None for "full".
std::vector<PixelRange> parse_ranges(const std::string& text, int bands, const std::string& origin);

// Makes what the two settings give the format's, and records them in full.
void override_format(PixelFormat& format, Settings& settings);

// As those read them.
std::string bands_text(const PixelFormat& format);
std::string ranges_text(const std::vector<PixelRange>& ranges);

// A network's input has a channel for each band, but one band is shown to it as grey: three times.
inline int channels_for(const PixelFormat& format) { return format.band_count() == 1 ? 3 : format.band_count(); }

}  // namespace tacit
