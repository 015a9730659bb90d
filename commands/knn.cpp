#include "commands/knn.h"

#include <fmt/core.h>

#include <algorithm>

#include "dist/together.h"
#include "evaluate/feature_file.h"
#include "evaluate/feature_store.h"
#include "evaluate/knn.h"
#include "run/same_data.h"
#include "run/scores.h"

namespace tacit {
namespace {

Splits open_scored(Settings& settings) {
  const std::filesystem::path data = settings.path("data"), val = settings.path("val");
  if (!names_feature_file(data) && !names_feature_file(val)) return open_data(settings);
  Splits rows = open_labelled_feature_files(data, val, data_options(settings));
  refuse_for_feature_files(embedder_settings(), settings);
  return rows;
}

Splits labelled_part(const Splits& data, Settings& settings) {
  if (settings.given("val") && !has_labels(data.val)) {
    throw InputError("--val is for scoring, and has no labels. Sort it into class folders, or leave it out.");
  }
  Splits scored = scorable_part(data);
  if (!scored.train)
    throw InputError("--data does not have two classes. Sort its images into a subfolder for each class.");
  if (scored.train != data.train)
    scored.notes.emplace_back("--data has none of the validation images' classes, so those are scored alone");
  return scored;
}

}  // namespace

Command knn_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"knn", "Score features by the vote of each image's nearest neighbours",
          "  tacit knn --load runs/v2 --data photos/\n"
          "  tacit knn --load runs/v2 --data train/ --val val/ --features head --majority\n"
          "  tacit knn --data train.npy --val val.npy",
          inference_settings(
              {{"data", path, launch, "Labelled images, which vote, or their features in a .npy file"},
               {"val", path, launch, "Labelled images to score on; default: the data's validation split"},
               {"top-k", integer, launch, "How many neighbours vote (200)", 1},
               {"temperature", real, launch, "A vote weighs exp(cosine / this) (0.1)", 0.005},
               {"majority", flag, launch, "Nearness counts only in a tie; by default at most half a class votes"},
               store_setting()}),
          true};
}

KnnResult run_knn(Settings& settings, Communicator& world, Observer& observer) {
  Checkpoint weights = names_feature_file(settings.path("data"))
                           ? Checkpoint()
                           : load_weights_on_all_ranks(settings.path("load"), "--load", world, observer);
  const Splits data =
      open_on_all_ranks(world, "--data", [&] { return labelled_part(open_scored(settings), settings); });
  for (const std::string& note : data.notes) observer.note(note);

  Voting voting = default_voting(data);
  if (settings.flag("majority")) voting.k = voting_among(*data.train).k;  // Of a small set, 200 would be everyone.
  voting.k = std::min(settings.integer("top-k", voting.k), data.train->size());
  voting.temperature = settings.real("temperature", voting.temperature);
  voting.weighted = !settings.flag("majority");
  const Session session(settings, world, observer);
  const Embedder embedder(session, settings, std::move(weights), data.sets());
  const Accuracy accuracy = knn_accuracy(
      session, data, [&](const DatasetPtr& images) { return embedder.features_of(images); }, voting);
  observer.note(fmt::format(
      "the {} nearest of {} labelled images vote, {}, on {}", voting.k, data.train->size(),
      voting.weighted ? fmt::format("weighted at temperature {:g}", voting.temperature) : "by plain majority",
      voting.leave_one_out ? "each other, each left out of its own vote" : "the validation images"));
  const Scores scores = accuracy.scores("knn_");
  tell_parts(observer, scores);
  tell_scores(observer, scores, fmt::format("of {} images", accuracy.all.images));
  return {accuracy.all.images, voting.k, scores};
}

}  // namespace tacit
