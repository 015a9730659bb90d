#include "run/resize_options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "engine/error.h"
#include "io/stored_array.h"
#include "models/key_values.h"

namespace tacit {
namespace {

constexpr std::array<std::string_view, 3> filter_names{"fast", "bilinear", "bicubic"};
constexpr std::array<std::string_view, 2> rounding_names{"even", "down"}, aspect_names{"kept", "lost"};

template <class Choice>
Choice resize_choice(const std::string& key, const std::string& value, const auto& names) {
  const auto found = std::ranges::find(names, value);
  if (found != names.end()) return static_cast<Choice>(found - names.begin());
  throw InputError(fmt::format("in --resize-options, {} must be one of {}.", key, fmt::join(names, ", ")));
}

double crop_share(const std::string& value) {
  double share = 0;
  const char* end = value.data() + value.size();
  if (value == "auto" || (std::from_chars(value.data(), end, share).ptr == end && share >= 0.1 && share <= 1)) {
    return share;
  }
  throw InputError("in --resize-options, crop must be auto or a number from 0.1 to 1.");
}

}  // namespace

std::string_view name_of(ResizeFilter filter) { return filter_names[static_cast<size_t>(filter)]; }

ResizeOptions ResizeOptions::with(std::string_view text) const {
  ResizeOptions options = *this;
  for (const auto& [key, value] : key_values(text, "--resize-options")) {
    if (key == "filter") {
      options.filter = resize_choice<ResizeFilter>(key, value, filter_names);
    } else if (key == "crop") {
      options.crop = crop_share(value);
    } else if (key == "rounding") {
      options.rounds_down = resize_choice<bool>(key, value, rounding_names);
    } else if (key == "aspect") {
      options.stretched = resize_choice<bool>(key, value, aspect_names);
    } else {
      throw InputError(fmt::format("--resize-options has no key \"{}\". Choose from filter, crop, rounding and aspect.",
                                   printable(key)));
    }
  }
  return options;
}

std::string ResizeOptions::text() const {
  return fmt::format("filter={},crop={},rounding={},aspect={}", name_of(filter),
                     crop == 0 ? "auto" : fmt::format("{}", crop), rounding_names[rounds_down ? 1 : 0],
                     aspect_names[stretched ? 1 : 0]);
}

}  // namespace tacit
