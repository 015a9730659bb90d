#include "data/pairs/synthetic/generator.h"

#include <fmt/format.h>

#include "data/pairs/synthetic/rigged_body.h"
#include "data/pairs/synthetic/scene.h"
#include "engine/error.h"

namespace tacit {
namespace {

using Identities = SyntheticOptions::Identities;

constexpr int smallest_side = 16, largest_side = 4096, most_attempts = 200;
constexpr double least_visible = 0.4;

class SyntheticPairs : public PairSet {
 public:
  SyntheticPairs(std::shared_ptr<const synthetic::Figure> figure, SyntheticOptions options)
      : figure_(std::move(figure)), options_(std::move(options)) {}

  int64_t size() const override { return options_.count; }
  ImageSize image_size() const override { return options_.size; }
  bool has_geodesics() const override { return true; }
  uint64_t fingerprint() const override {
    return hash_text(fmt::format("synthetic {}x{} {} {} {} {} {}", options_.size.height, options_.size.width,
                                 options_.count, options_.seed, static_cast<int>(options_.identities),
                                 options_.held_out, figure_->body.fingerprint));
  }

  // Every pair draws its own people and poses from continuous ranges, so separate streams share none.
  Pair pair(int64_t index) const override {
    Random random(options_.seed, options_.held_out ? "held-out pair" : "training pair", index);
    const bool coin = random.chance(0.5);
    const bool same = options_.identities == Identities::mixed ? coin : options_.identities == Identities::same;
    const synthetic::Identity first = synthetic::draw_identity(random), other = synthetic::draw_identity(random);
    for (int attempt = 0; attempt < most_attempts; ++attempt) {
      const auto azimuth = static_cast<float>(random.uniform(0, 360));
      const synthetic::Shot source = draw_shot(first, azimuth, random);
      const synthetic::Shot target = draw_shot(same ? first : other, azimuth, random);
      if (auto pair = render_pair(*figure_, source, target, options_.size, least_visible, random)) {
        return std::move(*pair);
      }
    }
    throw InputError(fmt::format("{}: in {} tries, no two views of {}x{} showed enough of the same surface.",
                                 options_.mesh.empty() ? "The built-in body" : options_.mesh.string(), most_attempts,
                                 options_.size.height, options_.size.width));
  }

 private:
  std::shared_ptr<const synthetic::Figure> figure_;
  SyntheticOptions options_;
};

}  // namespace

std::shared_ptr<const PairSet> PairGenerator::pairs(const SyntheticOptions& options) {
  const auto [height, width] = options.size;
  if (std::min(height, width) < smallest_side || std::max(height, width) > largest_side) {
    throw InputError(fmt::format("--image-size is {}x{}, but the sides of rendered pairs must be from {} to {}.",
                                 height, width, smallest_side, largest_side));
  }
  std::shared_ptr<const synthetic::Figure>& figure = figures_[options.mesh];
  if (!figure) {
    using namespace synthetic;
    Body body = options.mesh.empty() ? built_in_body() : rigged_body(find_rig_files(options.mesh));
    figure = std::make_shared<Figure>(std::move(body), std::max(threads_, 1));
  }
  return std::make_shared<SyntheticPairs>(figure, options);
}

}  // namespace tacit
