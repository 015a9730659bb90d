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

  ImageSize size_for(const Dataset& images) const {
    const ImageSize natural = image_size_for(images);
    const int fitted = std::min(side, natural.height);
    return are_thumbnails(images) ? natural : ImageSize{fitted, fitted};
  }

  double gflop_per_image(const Dataset& images) const {
    const double at_224 = std::string_view(arch) == "resnet50" ? 8.2 : 3.6, stem = are_thumbnails(images) ? 15 : 1;
    return at_224 * width * width * static_cast<double>(size_for(images).pixels()) / (224 * 224) * stem;
  }
};

constexpr std::array networks{Network{"resnet18", 0.25, 64, 0}, Network{"resnet18", 0.5, 96, 200},
                              Network{"resnet18", 1, 128, 1000}, Network{"resnet18", 1, 224, 5000},
                              Network{"resnet50", 1, 224, 20000}};

// With the reason that it is no larger.
std::pair<Network, std::string> largest_network(const Dataset& images, const Planning::Budget& budget, double passes) {
  const double wanted = std::min(100. * static_cast<double>(images.size()), 2e6);
  Network best = networks.front();
  for (const Network& network : networks) {
    if (are_thumbnails(images) && network.side > 128) break;
    if (images.size() < network.least_images) {
      return {best, fmt::format("as {} images are too few for a larger one", images.size())};
    }
    if (wanted * passes * network.gflop_per_image(images) > budget.gflop) {
      return {best, fmt::format("as {} on this device would show a larger one too few images",
                                duration_in_words(budget.seconds))};
    }
    best = network;
  }
  return {best, "the largest that it picks"};
}

}  // namespace

bool are_thumbnails(const Dataset& images) { return is_small(images.typical_size()); }

int patch_of(Settings& settings) { return settings.given("arch") ? trunk_named(settings.text("arch"), {}).patch : 0; }

bool affords_a_resnet(const Dataset& images, const Planning::Budget& budget) {
  return largest_network(images, budget, moco_passes).first.width >= 1;
}

double choose_network(Planning& plan, double passes_per_image) {
  Settings& settings = plan.settings;
  const bool small = are_thumbnails(plan.images);
  auto [best, limit] = largest_network(plan.images, plan.budget, passes_per_image);
  const ImageSize fitted = best.size_for(plan.images);
  if (settings.given("arch") || settings.given("width")) limit = "as given";
  if (settings.given("arch")) plan.choose("width", 1.0);
  const bool has_stems = !settings.given("arch") || architecture_of(settings.text("arch")).has_stems;
  if (has_stems && !small && !settings.given("image-size") && fitted.height == 64) plan.choose("stem", "large");
  plan.choose("arch", best.arch);
  plan.choose("width", best.width);
  plan.choose("image-size", to_string(in_whole_patches(fitted, patch_of(settings))));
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
  return std::min(plan.budget.gflop / (passes_per_image * best.gflop_per_image(plan.images)),
                  static_cast<double>(Planning::most_epochs * plan.images.size()));
}

}  // namespace tacit
