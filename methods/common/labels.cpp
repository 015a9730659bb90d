#include "methods/common/labels.h"

#include <fmt/core.h>

#include <algorithm>

#include "data/sources/label_files.h"
#include "engine/error.h"
#include "evaluate/knn.h"

namespace tacit {
namespace {

constexpr int64_t most_set_aside = 10000;

Splits open_labelled(Settings& settings) {
  const std::filesystem::path path = settings.path("labeled");
  if (std::error_code error; !std::filesystem::exists(path, error)) {
    throw InputError(fmt::format("{} names {}, which does not exist.", settings.origin("labeled"), path.string()));
  }
  return open_dataset(path, {}, data_options(settings));
}

void require_classes(Settings& settings, const Dataset& source) {
  const std::string name = settings.given("labeled") ? "labeled" : "data";
  const std::filesystem::path root = settings.path(name);
  if (const auto folder = find_empty_class_folder(root, source); !folder.empty()) {
    throw InputError(fmt::format("the class \"{}\" is empty: {} holds no images. Add one, or remove the folder.",
                                 folder.filename().string(), folder.string()));
  }
  if (source.classes().size() < 2) {
    throw InputError(fmt::format("{} is {}, which does not have two classes. {}", settings.origin(name), root.string(),
                                 name == "data" ? "Give --labeled a folder with a subfolder of images for each class."
                                                : "Sort its images into a subfolder for each class."));
  }
}

void require_no_empty_class(const Dataset& labelled, const std::string& where) {
  const auto members = members_of_classes(labelled);
  const auto empty = std::ranges::find_if(members, &std::vector<int64_t>::empty);
  if (empty == members.end()) return;
  throw InputError(
      fmt::format("the class \"{}\" is empty: {} has no training image of it. Add one, or remove the class.",
                  labelled.classes()[empty - members.begin()], where));
}

// An even spread of the images that have a label and were not chosen.
DatasetPtr set_aside(const DatasetPtr& source, const std::vector<int64_t>& chosen) {
  std::vector<int64_t> rest, spread;
  for (int64_t image = 0; image < source->size(); ++image) {
    if (source->label(image) >= 0 && !std::ranges::binary_search(chosen, image)) rest.push_back(image);
  }
  const int64_t count = std::min<int64_t>(std::ssize(rest), most_set_aside);
  for (int64_t i = 0; i < count; ++i) spread.push_back(rest[i * std::ssize(rest) / count]);
  return spread.empty() ? nullptr : subset(source, std::move(spread));
}

}  // namespace

SettingSpecs label_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"labeled", path, execution, "The labelled images, in a folder for each class; default: those of --data"},
      {"labels-per-class", integer, result, "Use the labels of only this many images of each class, drawn by --seed",
       1},
      {"subset", path, execution, "Use the labels of only the images in this file: an index or a file name a line"},
  };
}

Splits resolve_labels(Settings& settings, const Splits& data) {
  const bool apart = settings.given("labeled");
  const Splits source = apart ? open_labelled(settings) : data;
  require_classes(settings, *source.train);

  std::vector<int64_t> chosen;
  if (settings.given("subset")) {
    chosen = read_subset_file(settings.path("subset"), *source.train);
  } else {
    for (int64_t image = 0; image < source.train->size(); ++image) {
      if (source.train->label(image) >= 0) chosen.push_back(image);
    }
  }
  if (settings.given("labels-per-class")) {
    std::vector<int64_t> drawn = draw_per_class(*subset(source.train, chosen), settings.integer("labels-per-class", 0),
                                                settings.integer("seed", 0));
    for (int64_t& image : drawn) image = chosen[image];
    chosen = std::move(drawn);
  }

  Splits labelled{std::ssize(chosen) == source.train->size() ? source.train : subset(source.train, chosen), nullptr,
                  data.notes};
  require_no_empty_class(*labelled.train, settings.path(settings.given("subset") ? "subset"
                                                        : apart                  ? "labeled"
                                                                                 : "data"));
  if (apart) labelled.notes.insert(labelled.notes.end(), source.notes.begin(), source.notes.end());

  if (settings.given("val") && !has_labels(data.val)) {
    throw InputError("--val is for scoring, and has no labels. Sort it into class folders, or leave it out.");
  }
  const std::vector<std::string>& classes = labelled.train->classes();
  const bool val_suits =
      has_labels(data.val) && std::ranges::find_first_of(classes, data.val->classes()) != classes.end();
  if (settings.given("val") && !val_suits) {
    throw InputError(
        fmt::format("--val has none of the labelled classes, such as \"{}\". Give them the same names.", classes[0]));
  }
  if (has_labels(source.val) && !settings.given("val")) {
    labelled.val = source.val;
  } else if (val_suits) {
    labelled.val = data.val;
  } else if (const DatasetPtr rest = set_aside(source.train, chosen)) {
    labelled.val = rest;
    labelled.notes.emplace_back("there is no validation split, so scores are on images whose labels were set aside");
  }
  return labelled;
}

}  // namespace tacit
