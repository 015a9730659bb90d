#include "data/sources/cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "data/dataset.h"
#include "io/hash.h"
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
  constexpr size_t longest_extension = 8;
  for (size_t end = line.size(); end != std::string_view::npos && end > 0; end = line.rfind(' ', end - 1)) {
    if (has_image_extension(line.substr(0, end).substr(end - std::min(end, longest_extension)))) return end;
  }
  return line.find(' ');
}

// With a decimal point or comma.
std::optional<double> number_in_cell(std::string cell) {
  if (cell.starts_with('+')) cell.erase(0, 1);
  std::ranges::replace(cell, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  return error == std::errc() && *end == '\0' ? std::optional(value) : std::nullopt;
}

}  // namespace

void split(std::string_view line, char separator, Cells& fields, size_t leading_words) {
  fields.clear();
  while (!line.empty()) {
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (auto quoted = take_quoted(line, separator)) {
      fields.push_back(std::move(*quoted));
    } else {
      const bool may_be_path = separator == ' ' && fields.size() == leading_words;
      const size_t end = std::min(may_be_path ? spaced_field_end(line) : line.find(separator), line.size());
      fields.emplace_back(clean(line.substr(0, end)));
      line.remove_prefix(end);
    }
    // The apostrophe by which a spreadsheet knows text from a formula.
    if (fields.back().starts_with('\'') && fields.back().find_first_of("=+-@") == 1) fields.back().erase(0, 1);
    if (!line.empty()) line.remove_prefix(1);
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
}

std::string plain_number(std::string cell) {
  const size_t point = cell.find_first_of(".,");
  const bool decimal = point != std::string::npos && cell.size() - point != 4;
  if (!decimal && cell.find('+') == std::string::npos) return cell;
  const std::optional<double> value = number_in_cell(cell);
  const bool whole = value && std::abs(*value) < 1e15 && *value == std::rint(*value);
  return whole ? std::to_string(static_cast<int64_t>(*value)) : cell;
}

bool is_whole_number(const std::string& cell) {
  const std::string plain = plain_number(cell);
  return is_digits(std::string_view(plain).substr(plain.starts_with('-') ? 1 : 0));
}

std::string normal_label(std::string label) {
  label = plain_number(std::move(label));
  return is_one_of(label, {"-1", "nan", "n/a", "#n/a", "null"}) ? "" : label;
}

std::optional<bool> truth_of(const std::string& cell) {
  const std::optional<double> value = number_in_cell(cell);
  if (value == 1 || is_one_of(cell, {"true", "yes"})) return true;
  if (value == 0 || value == -1 || is_one_of(cell, {"false", "no"})) return false;
  return std::nullopt;
}

std::string camera_number(const std::string& word) {
  const std::string plain = normal_label(word);
  const size_t digits = std::min(plain.find_first_of("0123456789"), plain.size());
  const std::string prefix = plain.substr(0, plain.substr(0, digits).find_last_not_of(" _-") + 1);
  if (!is_digits(plain.substr(digits)) || !is_one_of(prefix, {"", "c", "cam", "camera"})) return "";
  return plain.substr(std::min(plain.find_first_not_of('0', digits), plain.size() - 1));
}

uint32_t camera_named(const std::string& word) {
  if (word.empty()) return no_camera;
  const std::string number = camera_number(word);
  return normal_label(word).empty() ? no_camera : static_cast<uint32_t>(hash_text(number.empty() ? word : number)) | 1U;
}

std::vector<std::string_view> pieces_of(std::string_view text, std::string_view marks) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(marks), text.size());
    if (const std::string_view piece = trim(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

}  // namespace tacit::sources
