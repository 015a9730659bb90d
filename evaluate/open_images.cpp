#include "evaluate/open_images.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "evaluate/feature_file.h"
#include "evaluate/knn.h"
#include "run/same_data.h"

namespace tacit {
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

Splits open_images(const std::filesystem::path& path, const std::string& what, Settings& settings, Communicator& world,
                   Observer& observer) {
  const DataOptions options = data_options(settings);
  return open_with([&] { return open_dataset(path, {}, options); }, path, what, world, observer);
}

Splits open_all_images(const std::filesystem::path& path, const std::string& what, Settings& settings,
                       Communicator& world, Observer& observer) {
  const DataOptions options = data_options(settings);
  return open_with([&] { return open_every_image(path, options); }, path, what, world, observer);
}

Splits open_images_or_features(const std::filesystem::path& path, const std::string& what, Settings& settings,
                               Communicator& world, Observer& observer) {
  if (!names_feature_file(path)) return open_all_images(path, what, settings, world, observer);
  const DataOptions options = data_options(settings);
  return open_with([&] { return open_feature_files(path, {}, options); }, path, what, world, observer);
}

DatasetPtr open_voters(Settings& settings, Communicator& world, Observer& observer) {
  if (!settings.given("labeled")) return nullptr;
  const Splits labelled = open_images(settings.path("labeled"), "--labeled", settings, world, observer);
  if (can_score(labelled)) return labelled_sample(labelled.train);
  throw Shared<InputError>("--labeled does not have two classes. Sort its images into a subfolder for each class.");
}

}  // namespace tacit
