#include "io/text_file.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "engine/error.h"
#include "io/input_file.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

// Nothing if the text is not in that encoding.
std::optional<std::string> to_utf8(std::string text, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string converted(3 * text.size(), '\0');
  char *in = text.data(), *out = converted.data();
  size_t in_left = text.size(), out_left = converted.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) return std::nullopt;
  converted.resize(converted.size() - out_left);
  return converted;
}

std::string read_text(const std::string& path, std::string_view expected) {
  std::string text = read_unpacked(path, 2);
  const bool marked = text == "\xff\xfe" || text == "\xfe\xff";
  const bool wide = marked || (text.size() == 2 && (text[0] == '\0') != (text[1] == '\0'));
  const auto refuse = [&] { throw InputError(fmt::format("{} is not {}.", path, expected)); };
  if (!wide && read_unpacked(path, 4096).find('\0') != std::string::npos) refuse();
  const char* encoding = marked ? "UTF-16" : text[0] == '\0' ? "UTF-16BE" : "UTF-16LE";
  text = read_text_within(path, most_text_bytes);
  if (!wide) return text;
  auto converted = to_utf8(std::move(text), encoding);
  if (!converted) refuse();
  return std::move(*converted);
}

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

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; });
}

std::string as_utf8(std::string text) {
  if (is_ascii(text) || to_utf8(text, "UTF-8")) return text;
  return to_utf8(text, "CP1252").value_or(text);
}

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

TextFile::TextFile(const std::string& path, std::string_view expected) : text_(read_text(path, expected)) {}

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
