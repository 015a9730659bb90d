#include "run/pixel_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "engine/error.h"
#include "io/stored_array.h"

namespace tacit {
namespace {

std::vector<std::string_view> parts_between(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

template <class Number>
std::optional<Number> whole_text_as(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  Number value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace

SettingSpecs pixel_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"bands", text, result,
       "The bands to use, from 1, as in 4,3,2 or 1-8; or all, or rgb for 8-bit colour; default: the model's, or all"},
      {"pixel-range", text, result,
       "LOW:HIGH, the black and white of images of over 8 bits, or one for each band, or full; default: the "
       "model's, or found from the data"}};
}

PixelFormat parse_bands(const std::string& text, int stored, const std::string& origin) {
  if (text == "rgb") return {};
  const auto refuse = [&](const std::string& rule) {
    return InputError(fmt::format("{} is \"{}\", and {}.", origin, printable(text), rule));
  };
  const std::string form = fmt::format("must be all, rgb, or bands from 1 to {}, as in 4,3,2 or 1-8", max_bands);
  const auto number = [&](std::string_view digits) {
    const int value = whole_text_as<int>(digits).value_or(0);
    if (value < 1 || value > max_bands) throw refuse(form);
    return value;
  };
  const auto parts = parts_between(text, '/');
  if (parts.size() > 2) throw refuse(form);
  PixelFormat format{.stored_bands = parts.size() == 2 ? number(parts[1]) : stored};
  if (parts[0] == "all" && format.stored_bands == 0)
    throw refuse("no image says how many that is. Write it as in all/13");
  const std::string all = fmt::format("1-{}", format.stored_bands);
  for (const std::string_view run : parts_between(parts[0] == "all" ? all : parts[0], ',')) {
    const auto ends = parts_between(run, '-');
    const int first = number(ends.front()), last = number(ends.back());
    if (ends.size() > 2 || last < first || std::ssize(format.bands) + last - first >= max_bands) throw refuse(form);
    for (int band = first; band <= last; ++band) format.bands.push_back(band - 1);
  }
  if (format.stored_bands > 0 && std::ranges::max(format.bands) >= format.stored_bands) {
    throw refuse(fmt::format("the images have only {} band(s)", format.stored_bands));
  }
  return format;
}

std::vector<PixelRange> parse_ranges(const std::string& text, int bands, const std::string& origin) {
  std::vector<PixelRange> ranges;
  if (text == full_range_text) return ranges;
  const auto refusal = [&] {
    return InputError(fmt::format("{} is \"{}\", and must be LOW:HIGH with LOW below HIGH, as in 0:4095, or full.",
                                  origin, printable(text)));
  };
  const auto range_in = [&](std::string_view part) -> PixelRange {
    const auto ends = parts_between(part, ':');
    const double low = whole_text_as<double>(ends.front()).value_or(NAN);
    const double high = whole_text_as<double>(ends.back()).value_or(NAN);
    if (ends.size() != 2 || !std::isnormal(high - low) || high < low) throw refusal();
    return {low, high};
  };
  for (const std::string_view part : parts_between(text, ',')) {
    const auto kinds = parts_between(part, '/');
    if (kinds.size() > 2) throw refusal();
    const PixelRange integers = range_in(kinds.front()), floats = range_in(kinds.back());
    ranges.push_back({integers.low, integers.high, floats.low, floats.high});
  }
  if (ranges.size() == 1 || std::ssize(ranges) == bands) return ranges;
  throw InputError(fmt::format("{} has {} ranges, and must have one{}.", origin, ranges.size(),
                               bands > 1 ? fmt::format(", or one for each of the {} bands", bands) : ""));
}

void override_format(PixelFormat& format, Settings& settings) {
  if (settings.given("bands")) {
    PixelFormat picked = parse_bands(settings.text("bands"), format.stored_bands, settings.origin("bands"));
    if (format.ranges.size() == 1 || format.ranges.size() == picked.bands.size()) picked.ranges = format.ranges;
    format = picked;
    settings.resolve_as("bands", bands_text(format));
  }
  if (!settings.given("pixel-range")) return;
  format.ranges = parse_ranges(Settings(settings).text("pixel-range"), static_cast<int>(format.bands.size()),
                               settings.origin("pixel-range"));
  // A run that records neither setting reads pictures in their full range.
  if (settings.given("bands") || !format.ranges.empty()) settings.resolve_as("pixel-range", ranges_text(format.ranges));
}

std::string bands_text(const PixelFormat& format) {
  if (format.is_picture()) return "rgb";
  const std::vector<int>& bands = format.bands;
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < bands.size(); first = ++last) {
    while (last + 1 < bands.size() && bands[last + 1] == bands[last] + 1) ++last;
    runs.push_back(std::to_string(bands[first] + 1) + (last > first ? fmt::format("-{}", bands[last] + 1) : ""));
  }
  return fmt::format("{}{}", fmt::join(runs, ","),
                     format.stored_bands > 0 ? fmt::format("/{}", format.stored_bands) : "");
}

std::string ranges_text(const std::vector<PixelRange>& ranges) {
  std::string text;
  for (const PixelRange& range : ranges) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ",", range.low, range.high);
    if (range.of_floats() != range.of_integers()) text += fmt::format("/{}:{}", range.float_low, range.float_high);
  }
  return text.empty() ? full_range_text : text;
}

}  // namespace tacit
