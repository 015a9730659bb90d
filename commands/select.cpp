#include "commands/select.h"

#include <fmt/core.h>

#include "commands/curating.h"
#include "commands/image_copies.h"
#include "curate/selection.h"
#include "dist/together.h"
#include "evaluate/knn.h"
#include "evaluate/open_images.h"
#include "io/csv.h"

namespace tacit {

Command select_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"select", "Choose the images to label next",
          "  tacit select --data photos/ --count 20 --out labelled/\n"
          "  tacit select --data photos/ --count 20 --labeled labelled/ --out labelled/",
          curating_settings({{"data", path, launch, "The images to choose from, or their features in a .npy file"},
                             {"count", integer, launch, "How many to choose", 1},
                             {"labeled", path, launch, "The images chosen so far, in a folder for each class"},
                             {"out", path, launch, "A folder to copy the chosen images into"},
                             {"seed", integer, launch, "Of the clusters' starts (0)"}}),
          true};
}

std::string SelectResult::csv() const {
  std::string text = "path\n";
  for (const std::string& path : paths) text += csv_path(path) + '\n';
  return text;
}

SelectResult run_select(Settings& settings, Communicator& world, Observer& observer) {
  if (!settings.given("count")) throw Shared<InputError>("--count is missing. Say how many images you will label.");
  const int64_t count = settings.integer("count", 0);
  const std::filesystem::path data = settings.path("data"), labelled = settings.path("labeled");
  const Splits splits = open_images_or_features(data, "--data", settings, world, observer);
  if (splits.sets().size() > 1) {
    observer.note(fmt::format("choosing among the {} training images, so that scores stay fair", splits.train->size()));
  }
  std::vector<std::vector<DatasetPtr>> lists{{splits.train}};
  if (!labelled.empty())
    lists.push_back(open_images_or_features(labelled, "--labeled", settings, world, observer).sets());
  std::optional<ImageCopies> copies;
  together(world, [&] {
    if (world.ranks().rank == 0 && settings.given("out"))
      copies.emplace("--out", settings.path("out"), data, splits.train);
  });
  Embeddings embedded = embed_on_all_ranks(lists, curating_weights({data, labelled}, settings, world, observer),
                                           settings, world, observer);
  if (world.ranks().rank != 0) return {};

  Chosen chosen;
  if (!labelled.empty()) {
    const DatasetPtr images = concatenate(lists[1]);
    chosen = {std::move(embedded.features[1]), labels_of(*images), images->classes()};
    if (!can_score({images})) observer.note("--labeled does not have two classes yet, so no image counts as uncertain");
  }
  const LoneSession lone(settings, observer);
  const auto seed = static_cast<uint64_t>(settings.integer("seed", 0));
  const auto [indices, fillers] = select_images(
      lone.session, {splits.train, std::move(embedded.features[0]), embedded.pixels, std::move(chosen), count, seed},
      lone.threads);
  if (fillers > 0) observer.note(fmt::format("the last {} are copies or blank, as there are no other images", fillers));
  if (std::ssize(indices) < count) {
    observer.note(fmt::format("--count is {}, and there are only {} image(s) to choose", count, indices.size()));
  }

  SelectResult result;
  for (const int64_t index : indices) result.paths.push_back(splits.train->name(index));
  if (!copies) return result;
  for (const int64_t index : indices) result.copies.push_back(copies->add(index));
  observer.note(
      fmt::format("copies of {0} image(s) are in {1}. Sort them there into a subfolder for each class, and give "
                  "`tacit train` that folder as --labeled.",
                  indices.size(), settings.path("out").string()));
  return result;
}

}  // namespace tacit
