#include "data/pairs/flo.h"

#include <fmt/core.h>

#include "data/decoder.h"
#include "data/pairs/pair.h"
#include "data/samples.h"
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

FlowField parse_kitti_flow(std::string_view bytes, std::string_view file) try {
  Decoder decoder;
  decoder.open({{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}});
  if (decoder.bands() != StoredBands{.type = SampleType::u16}) throw BadImage("a flow in a PNG must be 16-bit RGB");
  const formats::Samples samples = decoder.samples();
  formats::SampleRows rows(samples);
  FlowField flow{samples.size, std::vector<float>(2 * samples.size.pixels())};
  for (int y = 0; y < flow.size.height; ++y) {
    rows.go_to(y);
    float* row = &flow.values[int64_t{2} * y * flow.size.width];
    for (const int axis : {0, 1}) {
      for (int64_t x = 0; const double stored : rows.values(axis)) {
        row[2 * x++ + axis] = static_cast<float>((stored - 0x8000) / 64);
      }
    }
    for (const double known : rows.values(2)) {
      if (known == 0) std::fill_n(row, 2, unknown_flow);
      row += 2;
    }
  }
  return flow;
} catch (const BadImage& reason) {
  refuse_damaged(file, reason.what());
}

std::string to_flo(ImageSize size, std::span<const float> flow) {
  if (std::ssize(flow) != 2 * size.pixels()) throw std::invalid_argument("the flow does not have that size");
  const Sides sides = {size.width, size.height};
  return std::string(magic)
      .append(reinterpret_cast<const char*>(sides.data()), sizeof sides)
      .append(reinterpret_cast<const char*>(flow.data()), flow.size_bytes());
}

}  // namespace tacit
