#include "commands/train/start.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/architecture.h"
#include "weights/hub_start.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

constexpr double usual_pixels = 224 * 224;

}  // namespace

double images_within(const Planning::Budget& budget, const Model& model) {
  return budget.inference_gflop() / gflop_per_image(model);
}

std::optional<std::string> try_to_give(Settings& settings, const std::string& name, const std::string& weights,
                                       Communicator& world, Observer& observer) try {
  Settings attempt = settings;
  attempt.give(name, weights, "the default --" + name);
  find_hub_start(attempt, name, world, observer);
  settings = attempt;
  return std::nullopt;
} catch (const InputError& error) {
  return std::string(error.what()).substr(fmt::format("--{}: ", name).size());
}

// A larger one must see all the images in a quarter of the time.
void give_default_start(Settings& flags, int64_t images, const Planning::Budget& budget, Communicator& world,
                        Observer& observer) {
  for (const std::string size : {"large", "base", "small"}) {
    const Model model(ModelSpec{.arch = fmt::format("vit_{}_patch14", size), .image_size = {224, 224}});
    if (size != "small" && (!budget.gpu || images_within(budget, model) < 4 * static_cast<double>(images))) continue;
    const std::string name = "dinov2-" + size;
    observer.note(
        fmt::format("start   {}, Meta's pretrained weights (Apache-2.0); --init none trains from scratch", name));
    const std::optional<std::string> failure = try_to_give(flags, "init", name, world, observer);
    if (!failure) return;
    observer.note("        they cannot be had: " + *failure);
  }
  observer.note("        To bring them, copy config.json, preprocessor_config.json and model.safetensors from");
  observer.note("        https://huggingface.co/facebook/dinov2-small into a folder, and add --init FOLDER.");
  observer.note("        This run trains from scratch, which on a few thousand photographs does far worse.");
}

ImageSize affordable_size(ModelSpec model, int64_t count, const Planning::Budget& budget) {
  const ImageSize own = model.image_size;
  if (is_small(own) || architecture_of(model.arch).one_image_size) return own;
  const int patch = Model(model).trunk.patch;
  const double largest = std::min(1., std::sqrt(usual_pixels / static_cast<double>(own.pixels())));
  for (int eighths = 8;; --eighths) {
    const auto side = [&](int pixels) { return static_cast<int>(std::lround(pixels * largest * eighths / 8)); };
    model.image_size = in_whole_patches({side(own.height), side(own.width)}, patch);
    if (eighths == 4 || images_within(budget, Model(model)) >= static_cast<double>(count)) {
      return model.image_size;
    }
  }
}

}  // namespace tacit
