#include "tools/cli/scoring.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "tools/cli/launch.h"
#include "train/evaluate/embedder.h"
#include "train/recipes/methods.h"
#include "train/same_data.h"
#include "train/trainer.h"

namespace tacit::cli {
namespace {

Splits open_with(const std::function<Splits()>& open, const std::filesystem::path& path, const std::string& what,
                 Communicator& world, Observer& observer) {
  Splits images = open_on_all_ranks(world, what, [&] {
    if (path.empty()) throw InputError(what + " is missing. Name an image, or a folder of them.");
    if (std::error_code absent; !std::filesystem::exists(path, absent)) {
      throw InputError(fmt::format("{} names {}, which does not exist. Check the path.", what, path.string()));
    }
    return open();
  });
  for (const std::string& note : images.notes) observer.note(note);
  return images;
}

}  // namespace

SettingSpecs inference_settings(const SettingSpecs& own) {
  return joined({embedder_settings(),
                 own,
                 device_settings(),
                 loader_settings(),
                 {ranks_setting(), rank_timeout_setting(), json_setting()}});
}

SettingSpecs voter_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {{"labeled", path, launch, "The labelled images that vote, for PAWS and MoCo; default: the run's own"},
          {"top-k", integer, launch, "How many of the nearest labelled images vote; default: 200, or for PAWS all", 1},
          {"use-pred", flag, launch, "Compare the outputs of a PAWS run's prediction head"}};
}

Splits open_images(const std::filesystem::path& path, const std::string& what, Settings& settings, Communicator& world,
                   Observer& observer) {
  const double limit = settings.real("max-megapixels", default_max_megapixels);
  return open_with([&] { return open_dataset(path, {}, limit); }, path, what, world, observer);
}

Splits open_all_images(const std::filesystem::path& path, const std::string& what, Settings& settings,
                       Communicator& world, Observer& observer) {
  const double limit = settings.real("max-megapixels", default_max_megapixels);
  return open_with([&] { return open_every_image(path, limit); }, path, what, world, observer);
}

Images open_voters(Settings& settings, Communicator& world, Observer& observer) {
  if (!settings.given("labeled")) return nullptr;
  const Splits labelled = open_images(settings.path("labeled"), "--labeled", settings, world, observer);
  if (can_score(labelled)) return labelled_sample(labelled.train);
  throw Shared<InputError>("--labeled does not have two classes. Sort its images into a subfolder for each class.");
}

OwnImages::OwnImages(Settings& settings, const Checkpoint& run, Communicator& world)
    : world_(world),
      method_(method_named(run.method)),
      recorded_(recorded_settings(settings.path("load"), run, world)) {
  if (recorded_.contains("use-pred")) settings.give("use-pred", "true", "the run's use-pred");
}

const Recipe& OwnImages::recipe(std::string_view remedy) {
  if (recipe_) return *recipe_;
  together(world_, [&] {
    if (!method_ || !recorded_.contains("data")) {
      throw InputError(fmt::format("--load has no config.json of a run to say where its images are. {}", remedy));
    }
    try {
      recipe_ = recipe_of_run(*method_, recorded_);
    } catch (const InputError& error) {
      throw InputError(fmt::format("the images of the run in --load cannot be used ({}) {}", error.what(), remedy));
    }
    Images& voters = recipe_->streams.back().images;
    if (method_->name == "moco" && scorable_part(recipe_->data).train == recipe_->data.val) voters = recipe_->data.val;
    if (!can_score({voters})) {
      throw InputError(fmt::format("the run in --load was trained on images without classes. {}", remedy));
    }
  });
  require_same_images(world_, {recipe_->streams.back().images, recipe_->data.val}, "the run's data");
  return *recipe_;
}

Images OwnImages::voters() {
  return recipe("Give --labeled a folder with a subfolder of images for each class.").streams.back().images;
}

Images OwnImages::scored() {
  const Recipe& own = recipe("Name labelled images to score on with --data.");
  return has_labels(own.data.val) ? own.data.val : own.streams.back().images;
}

}  // namespace tacit::cli
