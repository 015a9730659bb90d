// Lines and fields of text, as editors and spreadsheets save them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tacit::sources {

struct Line {
  std::string_view text;  // Empty if it is blank.
  int64_t number = 0;
  size_t end = 0;
};

// UTF-8, UTF-16 or a code page, perhaps gzipped.
class TextFile {
 public:
  // Throws InputError. For a file that is no text, that says "<path> is not <expected>."
  TextFile(const std::string& path, std::string_view expected);

  // Moves to the next line, whether they end in LF, CRLF or CR.
  bool next(Line& line) const;

 private:
  std::string text_;
};

using Cells = std::vector<std::string>;

// Empty fields at the end are dropped. The separator '\n' keeps the line whole.
void split(std::string_view line, char separator, Cells& fields);
// Without the blanks, no-break spaces and byte-order marks that hand editing and joining files leave.
std::string_view clean(std::string_view text);

// 3.0 and 3e+00 are 3, as spreadsheets, pandas and NumPy may write it. 3.000 may be three thousand, and is kept.
// -1, and their words for a gap, are no label.
std::string normal_label(std::string label);

bool is_ascii(std::string_view text);
// What is not UTF-8 is taken for Windows-1252.
std::string as_utf8(std::string text);

}  // namespace tacit::sources
