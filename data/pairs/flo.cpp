#include "data/pairs/flo.h"

#include <fmt/core.h>

#include "io/stored_array.h"

namespace tacit {
namespace {

constexpr std::string_view magic = "PIEH";
using Sides = std::array<int32_t, 2>;  // Width, then height.

}  // namespace

FlowField parse_flo(std::string_view bytes, std::string_view file) {
  Sides sides{};
  if (!bytes.starts_with(magic) || bytes.size() < magic.size() + sizeof sides) {
    refuse_damaged(file, "it has no .flo header");
  }
  std::memcpy(sides.data(), &bytes[magic.size()], sizeof sides);
  bytes.remove_prefix(magic.size() + sizeof sides);
  const ImageSize size = {sides[1], sides[0]};
  constexpr int64_t pixel_bytes = 2 * sizeof(float);
  if (std::min(size.height, size.width) <= 0 || std::ssize(bytes) % pixel_bytes != 0 ||
      std::ssize(bytes) / pixel_bytes != size.pixels()) {
    refuse_damaged(file, fmt::format("a flow of {} does not fit its {} bytes", to_string(size), bytes.size()));
  }
  FlowField flow{size, std::vector<float>(2 * size.pixels())};
  std::memcpy(flow.values.data(), bytes.data(), bytes.size());
  return flow;
}

std::string to_flo(ImageSize size, std::span<const float> flow) {
  if (std::ssize(flow) != 2 * size.pixels()) throw std::invalid_argument("the flow does not have that size");
  const Sides sides = {size.width, size.height};
  return std::string(magic)
      .append(reinterpret_cast<const char*>(sides.data()), sizeof sides)
      .append(reinterpret_cast<const char*>(flow.data()), flow.size_bytes());
}

}  // namespace tacit
