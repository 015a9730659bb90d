#include "methods/moco/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "methods/common/views.h"
#include "methods/network_choice.h"
#include "weights/model.h"

namespace tacit {
namespace {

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
  plan.say_method("MoCo");
  const double expected_images = choose_network(plan, moco_passes);
  plan.choose("recipe", !are_thumbnails(plan.images) ? "v2" : is_grey(plan.images) ? "fashion" : "cifar10");
  if (!adapts_gently(plan.settings)) choose_sizes(plan, expected_images);
}

}  // namespace tacit
