// tacit knn and tacit search.
#include <fmt/core.h>

#include "dist/together.h"
#include "tools/cli/console.h"
#include "tools/cli/json_output.h"
#include "tools/cli/scoring.h"
#include "train/evaluate/embedder.h"
#include "train/evaluate/knn.h"
#include "train/evaluate/stored_features.h"
#include "train/monitor/scores.h"
#include "train/same_data.h"
#include "train/storage/csv.h"

namespace tacit::cli {
namespace {

using enum SettingSpec::Type;
using enum SettingSpec::Role;

StoredFeatures open_stored(Settings& settings, const Communicator& world) {
  for (const SettingSpec& spec : embedder_settings()) {
    if (!settings.given(spec.name)) continue;
    throw InputError(fmt::format("--{} is for images, and --data names stored features. Leave it out.", spec.name));
  }
  return {settings.path("data"), settings.path("val"), world};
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

int run_knn(Settings& settings, Communicator& world) {
  Console console(world.ranks());
  const bool is_stored = names_stored_features(settings.path("data"));
  Checkpoint weights =
      is_stored ? Checkpoint() : load_weights_on_all_ranks(settings.path("load"), "--load", world, console);
  std::optional<StoredFeatures> stored;
  const Splits data = open_on_all_ranks(world, "--data", [&] {
    return labelled_part(is_stored ? stored.emplace(open_stored(settings, world)).splits() : open_data(settings),
                         settings);
  });
  if (stored)
    require_same_data(
        world, [&] { return stored->digest(); }, "--data or --val");
  for (const std::string& note : data.notes) console.note(note);

  Voting voting = default_voting(data);
  if (settings.flag("majority")) voting.k = voting_among(*data.train).k;  // Of a small set, 200 would be everyone.
  voting.k = std::min(settings.integer("top-k", voting.k), data.train->size());
  voting.temperature = settings.real("temperature", voting.temperature);
  voting.weighted = !settings.flag("majority");
  const Session session(settings, world, console);
  std::optional<Embedder> embedder;
  if (!stored) embedder.emplace(session, settings, std::move(weights));
  console.note(fmt::format(
      "the {} nearest of {} labelled images vote, {}, on {}", voting.k, data.train->size(),
      voting.weighted ? fmt::format("weighted at temperature {:g}", voting.temperature) : "by plain majority",
      voting.leave_one_out ? "each other, each left out of its own vote" : "the validation images"));

  const Accuracy accuracy = knn_accuracy(
      session, data,
      [&](const Images& images) { return stored ? stored->take(images) : embedder->features_of(images); }, voting);
  const Scores scores = accuracy.scores("knn_");
  tell_parts(console, scores);
  tell_scores(console, scores, fmt::format("of {} images", accuracy.all.images));
  if (settings.flag("json") && world.ranks().rank == 0) {
    fmt::print("{}\n", json_with_scores({{"images", accuracy.all.images}, {"k", voting.k}}, scores));
  }
  return 0;
}

// The splits as one list, the training images first.
struct AllImages {
  std::vector<Images> sets;

  std::string name(int64_t index) const {
    auto set = sets.begin();
    for (; index >= (*set)->size(); ++set) index -= (*set)->size();
    return (*set)->name(index);
  }

  // This rank's share.
  Features features(const Embedder& embedder) const {
    Features all = embedder.features_of(sets.front());
    for (int64_t first = sets.front()->size(); const Images& set : std::span(sets).subspan(1)) {
      Features more = embedder.features_of(set);
      for (int64_t& index : more.indices) index += first;
      all.append(more);
      first += set->size();
    }
    return all;
  }
};

int run_search(Settings& settings, Communicator& world) {
  Console console(world.ranks());
  Checkpoint weights = load_weights_on_all_ranks(settings.path("load"), "--load", world, console);
  const AllImages asked{open_all_images(settings.path("image"), "IMAGE", settings, world, console).sets()};
  const AllImages known{open_all_images(settings.path("data"), "--data", settings, world, console).sets()};

  const Session session(settings, world, console);
  const Embedder embedder(session, settings, std::move(weights));
  const Features queries = gather_features(world, asked.features(embedder));
  if (queries.rows() == 0) {
    throw Shared<InputError>(fmt::format("{} cannot be read. Search with another image.", asked.name(0)));
  }
  const auto nearest = nearest_neighbours(session, queries, known.features(embedder), settings.integer("top-k", 10));
  if (world.ranks().rank != 0) return 0;

  const bool json = settings.flag("json");
  std::vector<std::string> objects;
  if (!json) fmt::print("query,path,similarity\n");
  for (int64_t q = 0; q < queries.rows(); ++q) {
    const std::string query = asked.name(queries.indices[q]);
    for (const auto [cosine, index] : nearest[q]) {
      const double similarity = six_decimals(std::min(cosine, 1.F));
      if (json) objects.push_back(to_json({{"query", query}, {"path", known.name(index)}, {"similarity", similarity}}));
      if (!json) print_table(fmt::format("{},{},{:.6f}\n", csv_path(query), csv_path(known.name(index)), similarity));
    }
  }
  if (json) fmt::print("{}\n", with_member("{}", "neighbours", json_array(objects)));
  return 0;
}

}  // namespace

Command knn_command() {
  return {"knn", "Score features by the vote of each image's nearest neighbours",
          "  tacit knn --load runs/v2 --data photos/\n"
          "  tacit knn --load runs/v2 --data train/ --val val/ --features head --majority\n"
          "  tacit knn --data train.npy --val val.npy",
          inference_settings(
              {{"data", path, launch, "Labelled images, which vote, or their features in a .npy file"},
               {"val", path, launch, "Labelled images to score on; default: the data's validation split"},
               {"top-k", integer, launch, "How many neighbours vote (200)", 1},
               {"temperature", real, launch, "A vote weighs exp(cosine / this) (0.1)", 0.005},
               {"majority", flag, launch, "Nearness counts only in a tie; by default at most half a class votes"}}),
          run_knn};
}

Command search_command() {
  return {"search", "List the images that are most like a given one",
          "  tacit search --load runs/v2 --data photos/ cat.jpg\n"
          "  tacit search --load runs/v2 --data photos/ --top-k 3 queries/ > matches.csv",
          inference_settings({{.name = "image",
                               .type = path,
                               .role = launch,
                               .help = "The image to search with, or a folder of them",
                               .positional = true},
                              {"data", path, launch, "The images to search among"},
                              {"top-k", integer, launch, "How many to list for each (10)", 1}}),
          run_search};
}

}  // namespace tacit::cli
