#include "curate/looks.h"

#include <optional>

#include "data/parallel.h"
#include "data/view_maker.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

constexpr int most_blank_noise = 6;  // Levels of 255, after the pixels have been averaged to a sketch's.

class Onlooker {
 public:
  Onlooker(const Dataset& images, const ViewRecipe& view)
      : images_(images), view_(view), maker_(images, {&view, 1}, nullptr), rendered_(view.bytes()) {}

  std::unique_ptr<const Look> look_at(int64_t index) try {
    const StoredImage file = images_.read(index, buffer_);
    auto look = std::make_unique<Look>(Look{.size = header_.open(file), .bytes = std::ssize(file.bytes)});
    if (header_.bands().deep() && view_.pixels.ranges.empty()) return nullptr;  // It might look black.
    maker_.draw(index, Random(0, "sketch"), file);
    maker_.render(0, rendered_.data());
    const std::vector<uint8_t> rgb = picture_of_view(view_, rendered_.data());

    std::array<uint8_t, 3> darkest{255, 255, 255}, brightest{};
    for (size_t pixel = 0; pixel < look->sketch.levels.size(); ++pixel) {
      int sum = 1;
      for (size_t band = 0; band < 3; ++band) {
        const uint8_t level = rgb[3 * pixel + band];
        darkest[band] = std::min(darkest[band], level);
        brightest[band] = std::max(brightest[band], level);
        sum += level;
      }
      look->sketch.levels[pixel] = static_cast<uint8_t>(sum / 3);
    }
    look->blank =
        std::ranges::equal(darkest, brightest, [](int low, int high) { return high - low <= most_blank_noise; });
    return look;
  } catch (const BadImage&) {
    return nullptr;
  }

 private:
  const Dataset& images_;
  const ViewRecipe& view_;
  ViewMaker maker_;
  Decoder header_;
  ReusedBuffer buffer_;
  std::vector<uint8_t> rendered_;
};

}  // namespace

Looks look_at(const Dataset& images, const std::vector<int64_t>& indices, const PixelFormat& pixels, int threads,
              Observer& observer) {
  const ViewRecipe view = in_format({{Sketch::side, Sketch::side}, WholeImage{}}, pixels);
  Looks looks(indices.size());
  WorkMeter meter(observer, "looking at images", std::ssize(indices));
  visit_in_parallel<std::optional<Onlooker>>(
      std::ssize(indices), threads,
      [&](std::optional<Onlooker>& onlooker, int64_t row) {
        if (!onlooker) onlooker.emplace(images, view);
        looks[row] = onlooker->look_at(indices[row]);
        return true;
      },
      [&](int64_t done) { meter.advance(done); });
  return looks;
}

}  // namespace tacit
