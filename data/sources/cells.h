// The cells of a line in a list or a table, as editors and spreadsheets save them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/text_file.h"

namespace tacit::sources {

using Cells = std::vector<std::string>;

// Empty fields at the end are dropped. The separator '\n' keeps the line whole. Where spaces separate the fields, an
// image's path may still hold some: it starts after `leading_words`.
void split(std::string_view line, char separator, Cells& fields, size_t leading_words = 0);

// 3.0 and 3e+00 are 3, as spreadsheets, pandas and NumPy may write it. 3.000 may be three thousand, and is kept.
std::string plain_number(std::string cell);
// Whether it is a whole number, however written.
bool is_whole_number(const std::string& cell);
// With plain numbers. -1, and those programs' words for a gap, are no label.
std::string normal_label(std::string label);

// 1, 1.0, True or yes, and 0, -1, False or no. Nothing for any other cell.
std::optional<bool> truth_of(const std::string& cell);

// "3", "c3" and "cam03" are camera "3". Empty for any other word.
std::string camera_number(const std::string& word);
// For `Entry::camera`.
uint32_t camera_named(const std::string& word);

// The pieces of `text` between any of `marks`, without blanks around them. None is empty.
std::vector<std::string_view> pieces_of(std::string_view text, std::string_view marks);

}  // namespace tacit::sources
