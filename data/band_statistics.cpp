#include "data/band_statistics.h"

#include <fmt/core.h>

#include <cmath>
#include <optional>

#include "data/decoder.h"
#include "data/parallel.h"
#include "data/permutation.h"
#include "engine/error.h"

namespace tacit {
namespace {

constexpr int64_t most_measured_images = 256, fewest_measured_images = 8, most_measured_levels = 1 << 27;

// Of one image, or the reason why it has none.
struct MeanPowers {
  std::vector<double> levels, squares;
  std::string failure;
};

MeanPowers mean_powers_of(const Pixels& pixels) {
  const int bands = pixels.pixel_bytes / 2;
  MeanPowers powers{std::vector<double>(bands), std::vector<double>(bands)};
  const double share = 1 / static_cast<double>(pixels.size.pixels());
  for (int y = 0; y < pixels.size.height; ++y) {
    const auto* sample = reinterpret_cast<const uint16_t*>(pixels.at(y, 0));
    for (int x = 0; x < pixels.size.width; ++x) {
      for (int band = 0; band < bands; ++band) {
        const double level = *sample++ * (1. / 65535);
        powers.levels[band] += share * level;
        powers.squares[band] += share * level * level;
      }
    }
  }
  return powers;
}

}  // namespace

std::vector<BandMoments> measure_bands(const Dataset& images, const PixelFormat& format, int threads) {
  const int64_t affordable = most_measured_levels / (images.typical_size().pixels() * format.band_count());
  const std::vector<int64_t> sample =
      draw_indices(images.size(), std::clamp(affordable, fewest_measured_images, most_measured_images),
                   Random(0, "band statistics"));
  std::vector<MeanPowers> all(sample.size());
  visit_in_parallel<std::optional<ImageReader>>(std::ssize(sample), threads, [&](auto& reader, int64_t i) {
    if (!reader) reader.emplace(format);
    try {
      reader->open(images, sample[i]);
      all[i] = mean_powers_of(reader->decode());
    } catch (const BadImage& error) {
      all[i].failure = error.what();  // The loader names it.
    }
    return true;
  });
  const std::string first_failure = all.front().failure;
  std::erase_if(all, [](const MeanPowers& powers) { return powers.levels.empty(); });
  if (all.empty()) throw InputError(fmt::format("{}: {}.", images.name(sample.front()), first_failure));

  std::vector<BandMoments> moments;
  for (int band = 0; band < format.band_count(); ++band) {
    double mean = 0, square = 0;
    for (const MeanPowers& powers : all) {
      mean += powers.levels[band] / static_cast<double>(all.size());
      square += powers.squares[band] / static_cast<double>(all.size());
    }
    moments.push_back({mean, std::sqrt(std::max(square - mean * mean, 0.))});
  }
  return moments;
}

}  // namespace tacit
