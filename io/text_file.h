// The lines of a text file, in UTF-8.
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

// The file is UTF-8, UTF-16 with a byte-order mark or Windows-1252, and may be gzipped.
class TextFile {
 public:
  // Throws InputError. For a file that is no text, that says "<path> is not <expected>."
  TextFile(const std::string& path, std::string_view expected);

  // Moves to the next line, whether they end in LF, CRLF or CR.
  bool next(Line& line) const;

  // What a user should know of how it was read.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::string text_;
  std::vector<std::string> notes_;
};

// Without the blanks, no-break spaces and byte-order marks that hand editing and joining files leave.
std::string_view clean(std::string_view text);

}  // namespace tacit::sources
