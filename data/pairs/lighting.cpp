#include "data/pairs/lighting.h"

#include <numeric>

namespace tacit {
namespace {

void make_grey(std::vector<float>& levels, int64_t bands) {
  for (auto pixel = levels.begin(); pixel != levels.end(); pixel += bands) {
    std::fill_n(pixel, bands, std::accumulate(pixel, pixel + bands, 0.F) / static_cast<float>(bands));
  }
}

// Each pixel takes `share` from either neighbour, across and then down.
void soften(std::vector<float>& levels, ImageSize size, float share) {
  const int64_t bands = std::ssize(levels) / size.pixels();
  for (const auto& [step, side] : {std::pair{bands, size.width}, std::pair{bands * size.width, size.height}}) {
    const std::vector<float> sharp = levels;
    for (int64_t i = 0; i < std::ssize(levels); ++i) {
      const int64_t place = i / step % side;
      levels[i] += share * (sharp[place > 0 ? i - step : i] + sharp[place + 1 < side ? i + step : i] - 2 * sharp[i]);
    }
  }
}

void expose(std::vector<float>& levels, ImageSize size, double exposure, float noise, Random& random) {
  const int64_t bands = std::ssize(levels) / size.pixels();
  const double strength = random.uniform();
  const auto up_to = [&](double most) { return static_cast<float>(strength * random.uniform(-most, most)); };
  const float gamma = std::exp(up_to(0.3)), offset = up_to(0.06), gain = std::exp(up_to(0.3));
  std::vector<float> gains(bands);
  for (float& of_band : gains) of_band = static_cast<float>(exposure) * gain * std::exp(up_to(0.1));
  const float depth = up_to(0.3), across = up_to(0.15), down = up_to(0.15);  // Of the shading, a wave.
  const auto phase = static_cast<float>(random.uniform(0, 2 * std::numbers::pi));

  auto level = levels.begin();
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const float shading = 1 + depth * std::sin(across * static_cast<float>(x) + down * static_cast<float>(y) + phase);
      for (const float of_band : gains) {
        const float lit = of_band * shading * std::pow(std::max(*level, 0.F), gamma) + offset;
        *level++ = std::clamp(lit + noise * random.normal(), 0.F, 1.F);
      }
    }
  }
}

}  // namespace

void relight(std::vector<float>& first, std::vector<float>& second, ImageSize size, Random random) {
  const int64_t bands = std::ssize(first) / size.pixels();
  const bool grey = random.chance(0.15) && bands == 3;
  const double exposure = random.chance(0.3) ? random.uniform(0.3, 1) : 1;
  const auto noise = static_cast<float>(std::exp(random.uniform(std::log(0.002), std::log(0.025))));
  for (std::vector<float>* levels : {&first, &second}) {
    if (random.chance(0.3)) soften(*levels, size, static_cast<float>(random.uniform(0, 0.3)));
    expose(*levels, size, exposure, noise, random);
    if (grey) make_grey(*levels, bands);
  }
}

}  // namespace tacit
