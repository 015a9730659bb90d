#include "io/text_file.h"

#include <fmt/core.h>
#include <wx/convauto.h>
#include <wx/string.h>

#include <algorithm>

#include "engine/error.h"
#include "io/input_file.h"
#include "io/text.h"

namespace tacit::sources {

std::string_view clean(std::string_view text) {
  for (size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    text = trim(text);
    for (const std::string_view mark : {"\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b", "\x1a"}) {
      if (text.starts_with(mark)) text.remove_prefix(mark.size());
      if (text.ends_with(mark)) text.remove_suffix(mark.size());
    }
  }
  return text;
}

TextFile::TextFile(const std::string& path, std::string_view expected) {
  constexpr size_t start = 4096;
  // No text has these, so a large file of another kind need not be read to its end.
  if (read_unpacked(path, start).find(std::string(3, '\0')) != std::string::npos) {
    throw InputError(fmt::format("{} is not {}.", path, expected));
  }
  const std::string bytes = read_text_within(path, most_text_bytes);
  const wxConvAuto decoder(wxFONTENCODING_CP1252);
  text_ = wxString(bytes.data(), decoder, bytes.size()).utf8_string();  // Empty if it is in none of the encodings.
  if (decoder.IsUsingFallbackEncoding()) {
    notes_ = {fmt::format("{} is not UTF-8 throughout, so all of it is read as Windows-1252", path)};
  }
  if ((text_.empty() && !bytes.empty()) || text_.find('\0') < start) {
    throw InputError(fmt::format("{} is not {}. If it is text, save it as UTF-8.", path, expected));
  }
}

bool TextFile::next(Line& line) const {
  if (line.end >= text_.size()) return false;
  const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
  const std::string_view rest = std::string_view(text_).substr(line.end);
  line.text = rest.substr(0, std::ranges::find_if(rest, is_break) - rest.begin());
  line.end += line.text.size() + (rest.substr(line.text.size()).starts_with("\r\n") ? 2 : 1);
  if (clean(line.text).empty()) line.text = {};
  ++line.number;
  return true;
}

}  // namespace tacit::sources
