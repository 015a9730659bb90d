// Cells of CSV that a spreadsheet takes for text, and never for a formula.
#pragma once

#include <charconv>
#include <cmath>
#include <string>

namespace tacit {

inline bool starts_as_formula(const std::string& text) { return text.find_first_of("=+-@\t\r") == 0; }

// Quoted where CSV needs it.
inline std::string csv_quoted(const std::string& text) {
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

// What would be a formula gets an apostrophe, which list files drop again. A negative number stays as it is.
inline std::string csv_text(const std::string& text) {
  double number = NAN;
  const char* end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, number).ptr == end && std::isfinite(number);
  return csv_quoted(starts_as_formula(text) && !is_number ? "'" + text : text);
}

// A relative path gets "./" instead, and so still names its file.
inline std::string csv_path(const std::string& path) {
  return csv_quoted(starts_as_formula(path) ? "./" + path : path);
}

}  // namespace tacit
