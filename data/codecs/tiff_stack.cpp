#include "data/codecs/tiff_stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <string>

#include "data/pixel_format.h"

namespace tacit::formats {
namespace {

struct StackAxis {
  char name;
  int64_t size;
};

// What follows `key`. Empty if that is missing.
std::string_view text_after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + key.size());
}

std::string_view text_before(std::string_view text, std::string_view end) { return text.substr(0, text.find(end)); }

// Held low enough that products cannot overflow.
int64_t leading_number(std::string_view text, int64_t otherwise) {
  uint64_t number = otherwise;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return static_cast<int64_t>(std::min<uint64_t>(number, 1 << 20));
}

std::vector<int64_t> page_numbers(int64_t count, int64_t step) {
  std::vector<int64_t> pages(count);
  for (int64_t i = 0; i < count; ++i) pages[i] = i * step;
  return pages;
}

// `axes` run from the fastest to the slowest.
TiffStack stack_along(const std::vector<StackAxis>& axes) {
  int64_t step = 1;
  for (const auto [name, size] : axes) {
    if (name == 'C' && size > 1) return {page_numbers(std::min<int64_t>(size, max_bands + 1), step), true};
    step = std::min(step * size, max_tiff_pages + 1);
  }
  return {page_numbers(std::min<int64_t>(step, max_bands + 1), 1)};
}

// Lines such as "channels=3". Channels always vary fastest.
TiffStack imagej_stack(std::string_view text) {
  const int64_t channels = leading_number(text_after(text, "\nchannels="), 1);
  TiffStack stack = stack_along({{'C', channels}, {'Z', leading_number(text_after(text, "\nimages="), 0)}});
  stack.contiguous = true;
  return stack;
}

// From its first character on.
std::string_view xml_attribute(std::string_view element, std::string_view name) {
  const std::string_view quoted = text_after(element, fmt::format("{}=", name));
  return quoted.substr(std::min<size_t>(quoted.size(), 1));
}

// The first image's <Pixels DimensionOrder="XYZCT" SizeC="3" ...>, whose <TiffData> may put a channel elsewhere.
TiffStack ome_stack(std::string_view xml) {
  const size_t order_at = xml.find("DimensionOrder=");
  if (order_at == std::string_view::npos) return {};
  const size_t start = xml.rfind('<', order_at);
  const std::string_view pixels = text_before(xml.substr(std::min(start, order_at)), "Pixels>");
  const std::string_view element = text_before(pixels, ">");
  std::vector<StackAxis> axes;
  for (const char name : xml_attribute(element, "DimensionOrder").substr(0, 5)) {
    const int64_t size = leading_number(xml_attribute(element, fmt::format("Size{}", name)), 1);
    if (name != 'X' && name != 'Y') axes.push_back({name, size});
  }
  TiffStack stack = stack_along(axes);
  for (std::string_view rest = pixels; stack.channels && !(rest = text_after(rest, "TiffData ")).empty();) {
    const std::string_view data = text_before(rest, ">");
    rest.remove_prefix(data.size());
    const auto number = [&](std::string_view name) { return leading_number(xml_attribute(data, name), 0); };
    if (number("FirstZ") == 0 && number("FirstT") == 0 && number("FirstC") < std::ssize(stack.pages)) {
      stack.pages[number("FirstC")] = number("IFD");
    }
  }
  // Channels that share a page lie in several files.
  return std::set(stack.pages.begin(), stack.pages.end()).size() == stack.pages.size() ? stack : TiffStack{};
}

// Whether an array whose axes have no names is [height, width, bands] rather than [bands, height, width].
bool has_bands_last(int64_t first, int64_t second, int64_t last) {
  return last <= max_bands && ((first == second && last != second) || 3 * last <= std::min(first, second));
}

// {"shape": [5, 3, 64, 64], "axes": "ZCYX"}, where the axes are optional. Before 2016 it was "shape=(5, 3, 64, 64)".
TiffStack tifffile_stack(std::string_view text, int64_t height, int64_t width) {
  constexpr size_t most_axes = 32;
  std::string_view shape = text.starts_with('{') ? text_before(text_after(text_after(text, "\"shape\":"), "["), "]")
                                                 : text_after(text, "shape=(");
  const std::string_view names = text_before(text_after(text_after(text, "\"axes\":"), "\""), "\"");
  std::vector<StackAxis> axes;
  for (size_t i = 0; !shape.empty() && i < most_axes; ++i, shape = text_after(shape, ",")) {
    const int64_t size = leading_number(shape.substr(shape.starts_with(' ') ? 1 : 0), 0);
    if (size != 1) axes.insert(axes.begin(), {i < names.size() ? names[i] : 'Q', size});
  }
  if (axes.size() < 3 || axes[0].size != width || axes[1].size != height) return {};
  const bool rows =
      axes.size() == 3 && (axes[2].name == 'Q' && axes[0].name == 'Q' ? has_bands_last(axes[2].size, height, width)
                                                                      : axes[2].name == 'Y' && axes[1].name == 'X');
  TiffStack stack = rows ? TiffStack{.pages = page_numbers(std::min(axes[2].size, max_tiff_pages + 1), 1), .rows = true}
                         : stack_along({axes.begin() + 2, axes.end()});
  stack.contiguous = true;
  return stack;
}

}  // namespace

TiffStack described_stack(std::string_view description, int64_t height, int64_t width) {
  if (description.starts_with("ImageJ=") || description.starts_with("SCIFIO=")) return imagej_stack(description);
  if (description.starts_with('{') || description.starts_with("shape=(")) {
    return tifffile_stack(description, height, width);
  }
  return description.find("OME") != std::string_view::npos ? ome_stack(description) : TiffStack{};
}

}  // namespace tacit::formats
