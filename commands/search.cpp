#include "commands/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "commands/asked_images.h"
#include "dist/together.h"
#include "evaluate/knn.h"
#include "io/csv.h"

namespace tacit {
namespace {

// This rank's share.
Features features_of_all(const AskedImages& images, const Embedder& embedder) {
  Features all = embedder.features_of(images.sets().front());
  for (int64_t first = images.sets().front()->size(); const DatasetPtr& set : std::span(images.sets()).subspan(1)) {
    Features more = embedder.features_of(set);
    for (int64_t& index : more.indices) index += first;
    all.append(more);
    first += set->size();
  }
  return all;
}

}  // namespace

Command search_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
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
          true};
}

std::string SearchResult::csv() const {
  std::string text = "query,path,similarity\n";
  for (const Row& row : rows)
    text += fmt::format("{},{},{:.6f}\n", csv_path(row.query), csv_path(row.path), row.similarity);
  return text;
}

SearchResult run_search(Settings& settings, Communicator& world, Observer& observer,
                        const std::vector<ListedImage>& queries) {
  Checkpoint weights = load_weights_on_all_ranks(settings.path("load"), "--load", world, observer);
  const AskedImages asked(queries, "image", "IMAGE", settings, world, observer);
  const AskedImages known({}, "data", "--data", settings, world, observer);

  const Session session(settings, world, observer);
  std::vector all = known.sets();  // First, so that a lone query is scaled as they are.
  all.insert(all.end(), asked.sets().begin(), asked.sets().end());
  const Embedder embedder(session, settings, std::move(weights), all);
  const Features features = gather_features(world, features_of_all(asked, embedder));
  asked.require_all(features.indices);
  if (features.rows() == 0) {
    throw Shared<InputError>(fmt::format("{} cannot be read. Search with another image.", asked.name(0)));
  }
  const auto nearest =
      nearest_neighbours(session, features, features_of_all(known, embedder), settings.integer("top-k", 10));

  SearchResult result;
  for (int64_t query = 0; query < features.rows(); ++query) {
    for (const auto [cosine, index] : nearest[query]) {
      result.rows.push_back(
          {asked.name(features.indices[query]), known.name(index), six_decimals(std::min(cosine, 1.F))});
    }
  }
  return result;
}

}  // namespace tacit
