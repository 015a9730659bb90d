// The values that variables start with.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/random.h"
#include "engine/state.h"

namespace tacit {
namespace {

// Each quarter of the channels has frequencies that fall from 1 towards 1 / 10,000 radians a patch.
Array sine_table(const Shape& shape, int64_t columns) {
  const int64_t dim = shape.back(), quarter = dim / 4;
  std::vector<float> values(element_count(shape));
  for (int64_t patch = 0; patch + 1 < shape[1]; ++patch) {
    for (int64_t channel = 0; channel < 4 * quarter; ++channel) {
      const int64_t part = channel / quarter, place = part < 2 ? patch / columns : patch % columns;
      const double angle = place / std::pow(1e4, static_cast<double>(channel % quarter) / quarter);
      values[(patch + 1) * dim + channel] = static_cast<float>(part % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
  return Array::of(shape, values);
}

// [filters, channels, height, width], each of length 1. Colour has less fine detail than brightness, and so comes
// later.
Array cosine_table(const Shape& shape) {
  constexpr double colour_delay = 2.2;
  using Wave = std::array<int64_t, 3>;  // Half periods over the channels, the rows and the columns.
  std::vector<Wave> waves;
  waves.reserve(shape[1] * shape[2] * shape[3]);
  for (int64_t i = 0; i < shape[1] * shape[2] * shape[3]; ++i) {
    waves.push_back({i / (shape[2] * shape[3]), i / shape[3] % shape[2], i % shape[3]});
  }
  const std::vector<Wave> places = waves;
  std::ranges::stable_sort(waves, {}, [](const Wave& wave) {
    return std::sqrt(wave[1] * wave[1] + wave[2] * wave[2]) * (wave[0] > 0 ? colour_delay : 1);
  });
  std::vector<float> values;
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    const Wave& wave = waves[filter / 2 % waves.size()];
    for (const Wave& place : places) {
      double value = filter % 2 == 0 ? 1 : -1;
      for (int axis = 0; axis < 3; ++axis) {
        const auto length = static_cast<double>(shape[axis + 1]);
        value *= std::sqrt((wave[axis] > 0 ? 2 : 1) / length) *
                 std::cos(std::numbers::pi * wave[axis] * (place[axis] + 0.5) / length);
      }
      values.push_back(static_cast<float>(value));
    }
  }
  return Array::of(shape, values);
}

}  // namespace

Array initial_value(const Variable& variable, uint64_t seed) {
  const auto [kind, scale] = variable.initializer;
  if (kind == Initializer::Kind::sine_positions) return sine_table(variable.shape, std::llround(scale));
  if (kind == Initializer::Kind::cosine_filters) return cosine_table(saved_shape(variable));
  Random random(seed, variable.name);
  std::vector<float> values(element_count(saved_shape(variable)), static_cast<float>(scale));
  if (kind == Initializer::Kind::uniform) {
    for (float& value : values) value *= static_cast<float>(random.uniform(-1, 1));
  } else if (kind != Initializer::Kind::constant) {
    for (float& value : values) value *= random.normal();
  }
  if (kind == Initializer::Kind::unit_rows) {
    for (size_t start = 0; start < values.size(); start += variable.shape.back()) {
      const std::span row(&values[start], variable.shape.back());
      double squares = 0;
      for (const float value : row) squares += double{value} * value;
      for (float& value : row) value = static_cast<float>(value / std::sqrt(squares));
    }
  }
  return Array::of(saved_shape(variable), values);
}

}  // namespace tacit
