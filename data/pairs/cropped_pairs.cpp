#include "data/pairs/cropped_pairs.h"

#include "data/pairs/fields.h"
#include "engine/random.h"

namespace tacit {
namespace {

// Zeros where the box leaves the image.
template <class T>
std::vector<T> cut_out(const std::vector<T>& values, ImageSize size, const Box& box) {
  const int64_t channels = std::ssize(values) / size.pixels();
  std::vector<T> part(box.size.pixels() * channels);
  for (int64_t y = box.top; y < std::min(box.bottom(), size.height); ++y) {
    std::copy_n(values.begin() + (y * size.width + box.left) * channels,
                (std::min(box.right(), size.width) - box.left) * channels,
                part.begin() + (y - box.top) * box.size.width * channels);
  }
  return part;
}

PairSide cut_out(const PairSide& side, ImageSize size, const Box& box) {
  return {.rgb = cut_out(side.rgb, size, box),
          .mask = cut_out(side.mask, size, box),
          .levels = cut_out(side.levels, size, box)};
}

class CroppedPairs : public PairSet {
 public:
  CroppedPairs(std::shared_ptr<const PairSet> whole, ImageSize size, int64_t count, uint64_t seed)
      : whole_(std::move(whole)), size_(size), count_(count), seed_(seed) {}

  int64_t size() const override { return count_; }
  ImageSize image_size() const override { return size_; }
  bool has_geodesics() const override { return false; }
  uint64_t fingerprint() const override { return hash_text("crops of " + to_string(size_), whole_->fingerprint()); }

  Pair pair(int64_t index) const override {
    Random random(seed_, "crops", 0, index);
    const Pair whole = whole_->pair(random.below(whole_->size()));
    // The crops lie around a visible pixel and its match.
    const std::vector<int32_t> seen = PixelRows({}, whole.visible, whole.size).pixels;
    const int64_t centre = seen.empty() ? 0 : seen[random.below(std::ssize(seen))];
    const auto around = [&](float across, float down) {
      const auto start = [](int64_t middle, float move, int side, int of) {
        return static_cast<int>(std::clamp<int64_t>(middle + std::lrint(move) - side / 2, 0, std::max(of - side, 0)));
      };
      return Box{start(centre / whole.size.width, down, size_.height, whole.size.height),
                 start(centre % whole.size.width, across, size_.width, whole.size.width), size_};
    };
    const Box from = around(0, 0), to = around(whole.flow[2 * centre], whole.flow[2 * centre + 1]);

    Pair pair{size_, cut_out(whole.source, whole.size, from), cut_out(whole.target, whole.size, to),
              cut_out(whole.flow, whole.size, from), cut_out(whole.visible, whole.size, from)};
    for (int64_t pixel = 0; pixel < size_.pixels(); ++pixel) {
      const auto [y, x] = std::div(pixel, int64_t{size_.width});
      const float across = pair.flow[2 * pixel] += static_cast<float>(from.left - to.left);
      const float down = pair.flow[2 * pixel + 1] += static_cast<float>(from.top - to.top);
      if (!is_within(static_cast<float>(x) + across, static_cast<float>(y) + down, size_)) pair.visible[pixel] = 0;
    }
    return pair;
  }

 private:
  std::shared_ptr<const PairSet> whole_;
  ImageSize size_;
  int64_t count_;
  uint64_t seed_;
};

}  // namespace

std::shared_ptr<const PairSet> cropped_pairs(std::shared_ptr<const PairSet> whole, ImageSize size, int64_t count,
                                             uint64_t seed) {
  return std::make_shared<CroppedPairs>(std::move(whole), size, count, seed);
}

}  // namespace tacit
