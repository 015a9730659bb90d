#include "methods/moco/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "methods/common/views.h"
#include "models/architecture.h"
#include "weights/model.h"

namespace tacit {
namespace {

constexpr double passes_per_image = 4;  // MoCo's cost in forward passes: the key's, the query's, and two backward.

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

// Of the trunk that --arch names, or 0.
int patch_of(Settings& settings) { return settings.given("arch") ? trunk_named(settings.text("arch"), {}).patch : 0; }

// The largest that the budget shows each image a hundred times, or two million images in all.
// Returns the images that it will see.
double choose_network(Planning& plan) {
  Settings& settings = plan.settings;
  const ImageSize natural = image_size_for(plan.images);
  const bool small = is_small(natural) && natural == plan.images.typical_size();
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
  plan.choose("recipe", !small ? "v2" : is_grey(plan.images) ? "fashion" : "cifar10");
  return std::min(plan.budget.gflop / cost(best), static_cast<double>(Planning::most_epochs * plan.images.size()));
}

void choose_sizes(Planning& plan, double expected_images) {
  Settings& settings = plan.settings;
  const auto power_within = [](int64_t count) { return static_cast<int64_t>(std::bit_floor<uint64_t>(count)); };
  const bool photos = settings.text("recipe") == "v2";
  const int64_t images = plan.images.size(), usual = plan.budget.gpu ? 256 : photos ? 64 : 128;
  int64_t batch = std::clamp<int64_t>(power_within(images / 8), 8, usual);
  batch = std::min({batch, power_within(images), power_within(settings.integer("queue", batch))});
  plan.choose("batch", batch);
  batch = settings.integer("batch", batch);
  plan.say("batch", plan.because("batch", std::to_string(batch),
                                 batch >= usual ? fmt::format("which keeps a {} busy", plan.budget.gpu ? "GPU" : "CPU")
                                                : "so that the data lasts several steps, within the queue"));

  // The published key encoder takes thousands of steps to follow, and its queue hundreds to fill.
  const bool brief = expected_images < 1e7;
  const int64_t longest = brief || !photos ? 4096 : 65536;
  plan.choose("queue", std::max(std::min(longest, power_within(images / 2)), batch));
  const int64_t queue = settings.integer("queue", 0);
  plan.say("queue", plan.because("queue", std::to_string(queue),
                                 queue < longest ? "so that an image seldom meets itself in it"
                                 : brief         ? "which a short run soon fills"
                                                 : "as published"));
  if (brief) plan.choose("key-momentum", 0.99);
  if (patch_of(settings) > 0) return;  // A transformer's rate is AdamW's.
  // The recipes' 0.06 is for batches from 128, and would wipe out pretrained weights.
  const double share = static_cast<double>(batch) / 128;
  if (settings.given("init")) plan.choose("lr", 0.015 * share);
  if (brief) plan.choose("lr", 0.06 * std::min(share, 1.));
}

}  // namespace

void plan_moco(Planning& plan) {
  plan.say("method", plan.images.classes().empty()
                         ? "MoCo, as there are no labels"
                         : "MoCo, as there is no --labeled; the data's own labels only score the result");
  const double expected_images = choose_network(plan);
  if (!adapts_gently(plan.settings)) choose_sizes(plan, expected_images);
}

}  // namespace tacit
