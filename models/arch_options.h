// What --arch-options says to a family of trunks.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "models/key_values.h"

namespace tacit {

// Takes the values one by one. Everything throws InputError.
class ArchOptions {
 public:
  explicit ArchOptions(std::string_view text) : given_(key_values(text, "--arch-options")) {}

  std::optional<std::string> text(std::string_view key) {
    keys_.push_back(key);
    const auto found = given_.extract(std::string(key));
    return found ? std::optional(found.mapped()) : std::nullopt;
  }

  template <class Number>
  Number number(std::string_view key, Number fallback, Number least, Number most) {
    const auto digits = text(key);
    if (!digits) return fallback;
    Number value{};
    const char *begin = digits->data(), *end = begin + digits->size();
    const auto [stop, error] = std::from_chars(begin, end, value);
    if (error == std::errc() && stop == end && value >= least && value <= most) return value;
    refuse(key, fmt::format("a {}number from {} to {}", std::integral<Number> ? "whole " : "", least, most));
  }

  template <class Choice>
  Choice choice(std::string_view key, Choice fallback, const auto& names) {
    const auto name = text(key);
    if (!name) return fallback;
    const auto found = std::ranges::find(names, *name);
    if (found == names.end()) refuse(key, fmt::format("one of {}", fmt::join(names, ", ")));
    return static_cast<Choice>(found - names.begin());
  }

  // `network` is as in "a ViT".
  void require_all_taken(std::string_view network) const {
    if (given_.empty()) return;
    throw InputError(
        fmt::format("--arch-options has a key that {} lacks. Choose from these: {}.", network, fmt::join(keys_, ", ")));
  }

  [[noreturn]] static void refuse(std::string_view key, const std::string& wanted) {
    throw InputError(fmt::format("in --arch-options, {} must be {}.", key, wanted));
  }

 private:
  std::map<std::string, std::string> given_;
  std::vector<std::string_view> keys_;
};

}  // namespace tacit
