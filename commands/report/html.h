// Putting text and images into a page that refers to no other file.
#pragma once

#include <string>
#include <string_view>

#include "data/dataset.h"
#include "data/view.h"
#include "io/outputs.h"

namespace tacit::html {

// Any bytes, as text for an element or a quoted attribute. Control characters and bytes that are not UTF-8 show as
// \xNN.
std::string escaped(std::string_view text);

// For the `src` of an image.
std::string data_url(const Pixels& pixels);
// Of one view of an image. Throws BadImage.
std::string data_url(const Dataset& images, int64_t index, const ViewRecipe& view, const Random& random);

// 1234567 -> "1,234,567"
std::string grouped(int64_t count);

// As in "1 image" and "2,000 images". The plural adds an s, unless it is given.
std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});

// A name on one line, which may lose its middle and is whole in its tooltip.
std::string clipped(std::string_view name);

// Faint text at the foot of a card.
std::string footnote(std::string_view text);

// The card that a page leads with. `tone` is "good", "bad" or empty, and `notes` is markup.
std::string verdict(std::string_view tone, std::string_view headline, std::string_view text, std::string_view notes);

// `title` and `lead` are text, and `body` is markup.
std::string section(std::string_view title, std::string_view lead, std::string_view body);

// A card with one figure. `value` is markup.
std::string tile(std::string_view name, std::string_view value, std::string_view context);

// A whole page, by this command or, without one, about a run. `body` is markup.
std::string page(std::string_view command, std::string_view title, std::string_view lead, std::string_view body);
// It replaces only such a page of the same command.
Output page_file(const std::filesystem::path& path, std::string_view command);

}  // namespace tacit::html
