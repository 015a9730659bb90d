#include "models/trunk.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "engine/error.h"

namespace tacit {
namespace {

constexpr int largest_depth = 1204, largest_widening = 64;

// 0 unless the text is a whole number from 1 to `largest`.
int number_in(std::string_view digits, int largest) {
  int value = 0;
  const char *begin = digits.data(), *end = begin + digits.size();
  return std::from_chars(begin, end, value).ptr == end && value >= 1 && value <= largest ? value : 0;
}

}  // namespace

Trunk Trunk::named(std::string_view name, double width, bool small_stem) {
  if (name == "spherenet20") return {SphereNet{width}};
  constexpr std::string_view wide = "wide_resnet";
  const size_t w = name.find('w', 1);
  const int widening = w == std::string_view::npos ? 0 : number_in(name.substr(w + 1), largest_widening);
  if (!name.starts_with(wide)) {
    return {ResNet::named(widening > 0 ? name.substr(0, w) : name, width * std::max(widening, 1), small_stem)};
  }
  const int depth = widening > 0 ? number_in(name.substr(wide.size(), w - wide.size()), largest_depth) : 0;
  if (depth < 10 || depth % 6 != 4) {
    throw InputError(
        fmt::format("--arch {} is not a model. A WideResNet is named as wide_resnet28w2 is, with a depth of 10, 16, "
                    "22 and so on, and a widening from 1 to {}.",
                    name, largest_widening));
  }
  return {WideResNet{.blocks = (depth - 4) / 6, .widening = widening, .width = width}};
}

Trunk Trunk::as_in_suncet() const {
  Trunk trunk = *this;
  if (auto* wide = std::get_if<WideResNet>(&trunk.network)) wide->last_momentum = 0.99;
  return trunk;
}

int64_t Trunk::feature_width() const {
  return std::visit([](const auto& chosen) { return chosen.feature_width(); }, network);
}

int Trunk::stages() const {
  return std::holds_alternative<ResNet>(network) ? 4 : std::holds_alternative<WideResNet>(network) ? 3 : 5;
}

Tensor Trunk::operator()(const Scope& scope, const Tensor& images) const {
  return std::visit([&](const auto& chosen) { return chosen(scope, images); }, network);
}

}  // namespace tacit
