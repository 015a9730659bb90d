#pragma once

#include <filesystem>
#include <string>

#include "data/image.h"

namespace tacit {

// The bytes of a PNG file. Any `software` goes into a text chunk, by which the file is known again.
std::string encode_png(const Pixels& pixels, std::string_view software = {});
// Empty for a file that `encode_png` gave none, or did not make.
std::string software_of_png(const std::filesystem::path& path);

}  // namespace tacit
