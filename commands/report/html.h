// Putting text and images into a page that refers to no other file.
#pragma once

#include <string>
#include <string_view>

#include "data/image.h"

namespace tacit::html {

// Any bytes, as text for an element or a quoted attribute. Control characters and bytes that are not UTF-8 show as
// \xNN.
std::string escaped(std::string_view text);

// For the `src` of an image.
std::string data_url(const Pixels& pixels);

// 1234567 -> "1,234,567"
std::string grouped(int64_t count);

// `title` and `lead` are text, and `body` is markup.
std::string section(std::string_view title, std::string_view lead, std::string_view body);

}  // namespace tacit::html
