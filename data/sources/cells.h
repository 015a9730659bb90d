// The cells of a line in a list or a table, as editors and spreadsheets save them.
#pragma once

#include <string>
#include <vector>

#include "io/text_file.h"

namespace tacit::sources {

using Cells = std::vector<std::string>;

// Empty fields at the end are dropped. The separator '\n' keeps the line whole.
void split(std::string_view line, char separator, Cells& fields);
// 3.0 and 3e+00 are 3, as spreadsheets, pandas and NumPy may write it. 3.000 may be three thousand, and is kept.
// -1, and their words for a gap, are no label.
std::string normal_label(std::string label);

}  // namespace tacit::sources
