#include "methods/simclr/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "methods/common/views.h"
#include "methods/network_choice.h"
#include "models/architecture.h"
#include "weights/model.h"

namespace tacit {
namespace {

constexpr int photo_side = 64;
constexpr int least_view = 16, least_side_to_pool = 48;  // Pixels.

// A width of 1 suits ten minutes of two cores. A larger budget is shared evenly between a wider network and more steps.
double quick_width(const Planning& plan) {
  constexpr double gflop_at_width_one = 1.2e5, images_at_width_one = 3e3;
  const double room = std::min(plan.budget.gflop / gflop_at_width_one, plan.images.size() / images_at_width_one);
  return std::clamp(std::floor(2 * std::pow(room, 0.25)) / 2, 1., 3.);
}

void choose_quick_network(Planning& plan) {
  Settings& settings = plan.settings;
  const bool given = settings.given("arch") || settings.given("width") || settings.given("arch-options");
  const bool small = are_thumbnails(plan.images);
  const ImageSize natural = image_size_for(plan.images);
  const int side = std::min(photo_side, natural.height);
  plan.choose("image-size", to_string(in_whole_patches(small ? natural : ImageSize{side, side}, patch_of(settings))));
  // A width or options alone are a ResNet's, as they are for every other command.
  plan.choose("width", given ? 1. : quick_width(plan));
  plan.choose("arch", given ? "resnet18" : "quicknet");
  const ImageSize size = resolve_size(settings, "image-size", {});
  const bool pools =
      std::min(size.height, size.width) > least_side_to_pool && (!small || settings.text("arch") == "quicknet");
  if (pools && architecture_of(settings.text("arch")).has_stems) plan.choose("stem", "large");
  plan.say("model", fmt::format("{} at width {}, {}", settings.text("arch"), settings.real("width", 1),
                                given ? "as given" : "which learns more in this time than a ResNet"));
  plan.say("image size", plan.because("image-size", to_string(size), small ? "the images' own" : "to suit that model"));
}

// Crops show about half of an image, so at three quarters of its side things are as large as they are in the whole.
void choose_view_sizes(Planning& plan) {
  Settings trial = plan.settings;
  const Model model = Model::resolve(trial, {});
  const int side = std::min(model.image_size.height, model.image_size.width);
  if (!takes_any_size(model) || side <= least_view) return;
  std::set<int> sides;
  for (const int quarters : {2, 3}) {
    const int wanted = std::max(side * quarters / 4, least_view);
    sides.insert(std::min(in_whole_patches({wanted, wanted}, model.trunk.patch).height, side));
  }
  const std::string sizes = fmt::format("{}", fmt::join(sides, ","));
  plan.choose("view-sizes", sizes);
  plan.say("views",
           plan.because("view-sizes", plan.settings.text("view-sizes") + " pixels in turn", "as small ones cost less"));
}

}  // namespace

void plan_simclr(Planning& plan) {
  plan.say_method("SimCLR");
  choose_quick_network(plan);
  choose_view_sizes(plan);
  const bool grey = is_grey(plan.images);
  plan.choose("recipe", grey ? "fashion" : "cifar10");
  if (!grey) plan.choose("min-crop", 0.2);
  plan.choose("views", int64_t{4});
  plan.choose("optimizer", "adamw");

  const auto within_data = static_cast<int64_t>(std::bit_floor<uint64_t>(plan.images.size()));
  const int64_t usual = plan.budget.gpu ? 256 : 64;
  plan.choose("batch", std::min(std::clamp<int64_t>(within_data / 8, 8, usual), within_data));
  const int64_t batch = plan.settings.integer("batch", 0);
  plan.say("batch", plan.because("batch", std::to_string(batch), "as a short run gains by many steps"));
  if (patch_of(plan.settings) == 0) plan.choose("lr", 0.004);
}

}  // namespace tacit
