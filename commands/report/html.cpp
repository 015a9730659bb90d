#include "commands/report/html.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "commands/report/report_style.h"
#include "data/codecs/jpeg_encoder.h"
#include "data/view_maker.h"

namespace tacit::html {
namespace {

// The bytes in the printable UTF-8 character that `text` starts with, or 0.
size_t character_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return first >= ' ' && first != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

std::string first_line_of(std::string_view command) {
  return fmt::format("<!doctype html><meta charset=utf-8><meta name=generator content=tacit{}{}>",
                     command.empty() ? "" : "-", command);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    } else if (std::string_view("&<>\"'").find(text[0]) != std::string_view::npos) {
      result += fmt::format("&#{};", static_cast<int>(text[0]));
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string data_url(const Pixels& pixels) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const int quality = pixels.size.pixels() <= 64 * 64 ? 95 : 80;  // Small images are shown enlarged.
  const std::string file = encode_jpeg(pixels, quality);
  std::string url = "data:image/jpeg;base64,";
  for (size_t at = 0; at < file.size(); at += 3) {
    const size_t count = std::min<size_t>(3, file.size() - at);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= static_cast<uint8_t>(file[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) url += i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return url;
}

std::string data_url(const Dataset& images, int64_t index, const ViewRecipe& view, const Random& random) {
  std::vector<uint8_t> rendered(view.bytes());
  ViewMaker maker(images, {&view, 1}, nullptr);
  maker.draw(index, random);
  maker.render(0, rendered.data());
  const std::vector<uint8_t> rgb = picture_of_view(view, rendered.data());
  return data_url({rgb.data(), view.size});
}

std::string grouped(int64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", grouped(count / 1000), count % 1000);
}

std::string counted(int64_t count, std::string_view noun, std::string_view plural) {
  if (count != 1 && !plural.empty()) return fmt::format("{} {}", grouped(count), plural);
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string clipped(std::string_view name) {
  constexpr size_t tail_bytes = 4;  // Long names often differ only in a number at their end.
  size_t cut = name.size() - std::min(name.size(), tail_bytes);
  while (cut > 0 && (name[cut] & 0xc0) == 0x80) --cut;
  return fmt::format("<span class=name title=\"{}\"><span>{}</span>{}</span>", escaped(name),
                     escaped(name.substr(0, cut)), escaped(name.substr(cut)));
}

std::string footnote(std::string_view text) { return fmt::format("<p class=footnote>{}</p>", escaped(text)); }

std::string verdict(std::string_view tone, std::string_view headline, std::string_view text, std::string_view notes) {
  return fmt::format("<div class=\"card verdict {}\"><h2>{}</h2><p>{}</p>{}</div>\n", tone, escaped(headline),
                     escaped(text), notes);
}

std::string section(std::string_view title, std::string_view lead, std::string_view body) {
  return fmt::format("<section><h2>{}</h2><p class=lead>{}</p>\n{}</section>\n", escaped(title), escaped(lead), body);
}

std::string tile(std::string_view name, std::string_view value, std::string_view context) {
  return fmt::format("<div class=card>{}<b>{}</b><span>{}</span></div>\n", escaped(name), value, escaped(context));
}

std::string page(std::string_view command, std::string_view title, std::string_view lead, std::string_view body) {
  return fmt::format(
      "{0}\n<html lang=en><meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
      "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; style-src "
      "'unsafe-inline'\">\n<title>{1} · tacit</title><style>{2}</style>\n<h1>{1}</h1><p "
      "class=lead>{3}</p>\n{4}</html>\n",
      first_line_of(command), escaped(title), report_style, escaped(lead), body);
}

Output page_file(const std::filesystem::path& path, std::string_view command) {
  return {path, file_starts_with(first_line_of(command))};
}

}  // namespace tacit::html
