#include "data/sources/cells.h"

#include <algorithm>
#include <charconv>

#include "io/text.h"

namespace tacit::sources {
namespace {

// Takes a field that opens with a quote off the front of `line`. A doubled quote stands for one.
// Nothing, with `line` unchanged, unless the closing quote ends the field: names may have quotes in them.
std::optional<std::string> take_quoted(std::string_view& line, char separator) {
  if (!line.starts_with('"') && !line.starts_with('\'')) return std::nullopt;
  const char quote = line.front();
  std::string field;
  for (size_t i = 1; i < line.size(); ++i) {
    if (line[i] == quote && i + 1 < line.size() && line[i + 1] == quote) {
      ++i;
    } else if (line[i] == quote) {
      std::string_view rest = line.substr(i + 1);
      if (separator != ' ') rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
      if (!rest.empty() && rest.front() != separator) return std::nullopt;
      line = rest;
      return std::string(clean(field));
    }
    field += line[i];
  }
  return std::nullopt;
}

// With spaces as separators, an unquoted path runs to the last word that ends as an image's name does.
size_t spaced_field_end(std::string_view line) {
  for (size_t end = line.size(); end != std::string_view::npos && end > 0; end = line.rfind(' ', end - 1)) {
    if (has_image_extension(line.substr(0, end))) return end;
  }
  return line.find(' ');
}

}  // namespace

void split(std::string_view line, char separator, Cells& fields) {
  fields.clear();
  while (!line.empty()) {
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (auto quoted = take_quoted(line, separator)) {
      fields.push_back(std::move(*quoted));
    } else {
      const size_t end = std::min(separator == ' ' ? spaced_field_end(line) : line.find(separator), line.size());
      fields.emplace_back(clean(line.substr(0, end)));
      line.remove_prefix(end);
    }
    // The apostrophe by which a spreadsheet knows text from a formula.
    if (fields.back().starts_with('\'') && fields.back().find_first_of("=+-@") == 1) fields.back().erase(0, 1);
    if (!line.empty()) line.remove_prefix(1);
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
}

std::string normal_label(std::string label) {
  const size_t point = label.find_first_of(".,");
  const bool decimal = point != std::string::npos && label.size() - point != 4;
  if (decimal || label.find('+') != std::string::npos) {
    std::string number = label.substr(label.starts_with('+') ? 1 : 0);
    std::ranges::replace(number, ',', '.');
    double value = 0;
    const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
    const bool whole = error == std::errc() && *end == '\0' && std::abs(value) < 1e15 && value == std::rint(value);
    if (whole) label = std::to_string(static_cast<int64_t>(value));
  }
  return is_one_of(label, {"-1", "nan", "n/a", "#n/a", "null"}) ? "" : label;
}

}  // namespace tacit::sources
