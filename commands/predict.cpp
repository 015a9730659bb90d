#include "commands/predict.h"

#include <fmt/ranges.h>

#include "commands/asked_images.h"
#include "dist/together.h"
#include "evaluate/feature_file.h"
#include "evaluate/feature_store.h"
#include "evaluate/open_images.h"
#include "io/csv.h"
#include "io/outputs.h"
#include "methods/recorded_run.h"
#include "run/same_data.h"

namespace tacit {
namespace {

constexpr const char* prediction_columns = "path,class,confidence";
// Before a class's name, which might otherwise be that of another column.
constexpr const char* probability_prefix = "p_";

bool is_prediction_table(const std::filesystem::path& file) {
  const auto goes_on_with = [&](const std::string& text) { return file_starts_with(prediction_columns + text)(file); };
  return goes_on_with("\n") || goes_on_with(fmt::format(",{}", probability_prefix)) ||
         goes_on_with(fmt::format(",\"{}", probability_prefix));
}

DatasetPtr voting_images_or_features(Settings& settings, Communicator& world, Observer& observer) {
  if (!names_feature_file(settings.path("labeled"))) return open_voters(settings, world, observer);
  const Splits rows = open_on_all_ranks(world, "--labeled", [&] {
    return open_labelled_feature_files(settings.path("labeled"), {}, data_options(settings));
  });
  for (const std::string& note : rows.notes) observer.note(note);
  return rows.train;
}

}  // namespace

Command predict_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      "predict", "Give each image a class and a confidence, by a run's classifier or by a vote of labelled images",
      "  tacit predict --load runs/paws --data new-photos/ --out classes.csv\n"
      "  tacit predict --load resnet50.pth --labeled examples/ --data cat.jpg\n"
      "  tacit predict --labeled examples.npy --data new-photos.npy",
      inference_settings(joined({{{"data", path, launch, "The images to classify, or their features in a .npy file"},
                                  {"out", path, launch, "A CSV file to write; default: standard output"},
                                  {"probabilities", flag, launch, "Give every class's probability too, as p_CLASS"},
                                  store_setting()},
                                 voter_settings()})),
      true};
}

std::string PredictResult::csv() const {
  std::string text = prediction_columns;
  for (const std::string& name : classes) text += "," + csv_text(probability_prefix + name);
  text += '\n';
  for (size_t i = 0; i < rows.size(); ++i) {
    text += fmt::format("{},{},{:.6f}", csv_path(rows[i].path), csv_text(rows[i].name), rows[i].confidence);
    if (!classes.empty()) text += fmt::format(",{:.6f}", fmt::join(probabilities[i], ","));
    text += '\n';
  }
  return text;
}

PredictResult run_predict(Settings& settings, Communicator& world, Observer& observer,
                          const std::vector<ListedImage>& images) {
  PredictResult result{.out = settings.path("out")};
  std::optional<Outputs> file;
  together(world, [&] {
    if (world.ranks().rank != 0 || result.out.empty()) return;
    file.emplace("--out", std::vector<Output>{{result.out, is_prediction_table}},
                 std::vector{settings.path("data"), settings.path("labeled")});
  });
  const bool has_only_files = names_feature_file(settings.path("data")) && names_feature_file(settings.path("labeled"));
  if (names_feature_file(settings.path("data")) && !settings.given("labeled") && !settings.given("load")) {
    throw Shared<InputError>("--data names stored features. Give --labeled some with labels, or --load a classifier.");
  }
  Checkpoint run = weights_for(has_only_files, settings, world, observer);
  const AskedImages asked(images, "data", "--data", settings, world, observer);
  const DatasetPtr voters = voting_images_or_features(settings, world, observer);

  RecordedRun own(settings, run, world);
  const Session session(settings, world, observer);
  const Classifier classifier(session, settings, std::move(run), own.method().readout,
                              {voters, [&] { return own.voters(); }}, asked.sets());
  TakeChances take;
  if (settings.flag("probabilities")) {
    result.classes = classifier.classes();
    take = [&](std::span<const double> chances) {
      // Through single precision, as the confidence comes.
      std::ranges::transform(chances, result.probabilities.emplace_back(chances.size()).begin(),
                             [](double chance) { return six_decimals(static_cast<float>(chance)); });
    };
  }
  for (const DatasetPtr& set : asked.sets()) {
    std::vector<int64_t> answered;
    for (const Prediction& prediction : classifier.predict(set, take)) {
      const int best = prediction.classes[0];
      if (best < 0) throw Shared<std::runtime_error>("the network's outputs are not finite. Try --precision fp32.");
      result.rows.push_back(
          {set->name(prediction.index), classifier.classes()[best], six_decimals(prediction.chances[0])});
      answered.push_back(prediction.index);
    }
    asked.require_all(answered);
    result.skipped += set->size() - std::ssize(answered);
  }
  if (result.rows.empty()) throw Shared<InputError>("no image of --data can be read. See `tacit check`.");

  if (result.skipped > 0) observer.note(fmt::format("unreadable and left out: {}", result.skipped));
  if (file) {
    (*file)[0].write(result.csv());
    file->commit();
    observer.note(fmt::format("the classes of {} images are in {}", result.rows.size(), result.out.string()));
  }
  return result;
}

}  // namespace tacit
