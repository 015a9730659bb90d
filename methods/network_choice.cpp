#include "methods/network_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "models/architecture.h"
#include "weights/model.h"

namespace tacit {
namespace {

struct Network {
  const char* arch;
  double width;
  int side;              // Of photographs. Thumbnails keep their size.
  int64_t least_images;  // With fewer, a smaller network learns as much.

  double gflop_per_image(ImageSize size, bool small_stem) const {
    const double at_224 = std::string_view(arch) == "resnet50" ? 8.2 : 3.6;
    return at_224 * width * width * static_cast<double>(size.pixels()) / (224 * 224) * (small_stem ? 15 : 1);
  }
};

constexpr std::array networks{Network{"resnet18", 0.25, 64, 0}, Network{"resnet18", 0.5, 96, 200},
                              Network{"resnet18", 1, 128, 1000}, Network{"resnet18", 1, 224, 5000},
                              Network{"resnet50", 1, 224, 20000}};

}  // namespace

bool are_thumbnails(const Dataset& images) { return is_small(images.typical_size()); }

int patch_of(Settings& settings) { return settings.given("arch") ? trunk_named(settings.text("arch"), {}).patch : 0; }

double choose_network(Planning& plan, double passes_per_image) {
  Settings& settings = plan.settings;
  const ImageSize natural = image_size_for(plan.images);
  const bool small = are_thumbnails(plan.images);
  const auto size_for = [&](const Network& network) {
    const int side = std::min(network.side, natural.height);
    return small ? natural : ImageSize{side, side};
  };
  const auto cost = [&](const Network& n) { return passes_per_image * n.gflop_per_image(size_for(n), small); };
  const double wanted = std::min(100. * static_cast<double>(plan.images.size()), 2e6);
  Network best = networks.front();
  std::string limit = "the largest that it picks";
  for (const Network& network : networks) {
    if (small && network.side > 128) break;
    if (plan.images.size() < network.least_images) {
      limit = fmt::format("as {} images are too few for a larger one", plan.images.size());
    } else if (wanted * cost(network) > plan.budget.gflop) {
      limit = fmt::format("as {} on this device would show a larger one too few images",
                          duration_in_words(plan.budget.seconds));
    } else {
      best = network;
      continue;
    }
    break;
  }

  if (settings.given("arch") || settings.given("width")) limit = "as given";
  if (settings.given("arch")) plan.choose("width", 1.0);
  const bool has_stems = !settings.given("arch") || architecture_of(settings.text("arch")).has_stems;
  if (has_stems && !small && !settings.given("image-size") && size_for(best).height == 64) plan.choose("stem", "large");
  plan.choose("arch", best.arch);
  plan.choose("width", best.width);
  plan.choose("image-size", to_string(in_whole_patches(size_for(best), patch_of(settings))));
  const std::string model = fmt::format("{} at width {}", settings.text("arch"), settings.real("width", 1));
  const std::string size = settings.text("image-size");
  if (settings.given("init")) {
    plan.say("model", fmt::format("{}, image size {}, to suit --init", model, size));
  } else {
    plan.say("model", fmt::format("{}, {}", model, limit));
    plan.say("image size",
             plan.because("image-size", size,
                          small ? "the images' own"
                                : "to suit that model and images of about " + to_string(plan.images.typical_size())));
  }
  return std::min(plan.budget.gflop / cost(best), static_cast<double>(Planning::most_epochs * plan.images.size()));
}

}  // namespace tacit
