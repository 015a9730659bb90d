#include "commands/search.h"

#include <fmt/core.h>

#include <algorithm>

#include "commands/asked_images.h"
#include "commands/report/html.h"
#include "commands/report/pictures.h"
#include "dist/together.h"
#include "evaluate/feature_file.h"
#include "evaluate/feature_store.h"
#include "evaluate/neighbour_graph.h"
#include "io/csv.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr int64_t most_pictures_on_a_page = 2000;

fs::path real_path(const std::string& name) {
  std::error_code no_file;
  fs::path path = fs::weakly_canonical(name, no_file);
  return no_file ? fs::path(name) : path;
}

// The query's own entry goes, under whatever path. Its copies stay, as they are what a search is for. So does another
// image of its name, as two files of features may each have a 0.png.
void leave_out_query(std::vector<Neighbour>& nearest, const std::string& query, const Dataset& known, int64_t k) {
  const auto alike = std::ranges::subrange(
      nearest.begin(), std::ranges::partition_point(nearest, [](Neighbour other) { return other.similarity > 0.99F; }));
  auto itself = std::ranges::find(alike, query, [&](Neighbour other) { return known.name(other.index); });
  if (itself == alike.end()) {
    itself =
        std::ranges::find(alike, real_path(query), [&](Neighbour other) { return real_path(known.name(other.index)); });
  }
  if (itself != alike.end()) nearest.erase(itself);
  nearest.resize(std::min(k, std::ssize(nearest)));
}

// Without a network, a query is a row of the file, named by its path or by that of a folder above it.
std::vector<int64_t> rows_named(const std::vector<fs::path>& queries, const Dataset& known) {
  if (queries.empty()) throw Shared<InputError>("IMAGE is missing. Name a row of --data by its path, or a .npy file.");
  const auto place_of = [here = fs::current_path()](const fs::path& path) {
    return (here / path / "").lexically_normal().string();
  };
  std::vector<std::string> places(known.size());
  for (int64_t index = 0; index < known.size(); ++index) places[index] = place_of(known.name(index));
  std::vector<int64_t> rows;
  for (const fs::path& query : queries) {
    if (names_feature_file(query))
      throw Shared<InputError>("the queries are both .npy files and paths. Give one kind.");
    const std::string place = place_of(query);
    const size_t before = rows.size();
    for (int64_t index = 0; index < known.size(); ++index) {
      if (places[index].starts_with(place)) rows.push_back(index);
    }
    if (rows.size() > before) continue;
    throw Shared<InputError>(
        fmt::format("{} is not among the rows of --data, such as {}. To search with a new image, give --load the "
                    "network that made them.",
                    query.string(), known.name(0)));
  }
  return rows;
}

// All ranks get all of them, numbered as they are asked for.
Features features_of_rows(Communicator& world, const Features& mine, const std::vector<int64_t>& rows) {
  Features asked{.width = mine.width};
  for (int64_t query = 0; query < std::ssize(rows); ++query) {
    const auto found = std::ranges::equal_range(mine.indices, rows[query]);
    if (found.empty()) continue;
    asked.append(mine.at({found.begin() - mine.indices.begin()}));
    asked.indices.back() = query;
  }
  return gather_features(world, asked);
}

// The paths among the queries. Nothing if any is an image in memory.
std::optional<std::vector<fs::path>> query_paths(const std::vector<ListedImage>& listed, Settings& settings) {
  std::vector<fs::path> paths = settings.paths("image");
  for (const ListedImage& image : listed) {
    if (!std::holds_alternative<fs::path>(image)) return std::nullopt;
    paths.push_back(std::get<fs::path>(image));
  }
  return paths;
}

std::string search_page(const Pictures& asked, const Pictures& known, const std::vector<int64_t>& queries,
                        const NeighbourLists& nearest, const std::string& data) {
  std::string cards;
  size_t shown = 0;
  for (int64_t pictures = 0; shown < queries.size() && pictures < most_pictures_on_a_page; ++shown) {
    std::string figures = asked.figure(queries[shown], "query", "", "asked");
    for (const auto [cosine, index] : nearest[shown]) {
      if (++pictures <= most_pictures_on_a_page) figures += known.figure(index, fmt::format("{:.3f}", cosine), "");
    }
    cards += fmt::format("<section class=card>{}</section>\n", shelf(figures));
  }
  if (shown < queries.size())
    cards += html::footnote(fmt::format("These are the first {} of {} queries.", shown, queries.size()));
  return html::page("search", data, "tacit search · each query, and then the images most like it, with their cosines",
                    cards);
}

}  // namespace

Command search_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"search", "List the images that are most like given ones",
          "  tacit search --load runs/v2 --data photos/ cat.jpg dog.jpg --page matches.html\n"
          "  tacit search --load runs/v2 --data photos/ --top-k 3 queries/ > matches.csv\n"
          "  tacit search --data photos.npy photos/cat.jpg",
          inference_settings({{.name = "image",
                               .type = path,
                               .role = launch,
                               .help = "The images to search with, folders of them, or their features in a .npy file",
                               .positional = true,
                               .several = true},
                              {"data", path, launch, "The images to search among, or their features in a .npy file"},
                              {"top-k", integer, launch, "How many to list for each (10)", 1},
                              {"page", path, launch, "An HTML page of the pictures to write"},
                              store_setting()}),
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
  const fs::path page = settings.path("page");
  std::optional<Outputs> file;
  together(world, [&] {
    if (world.ranks().rank == 0 && !page.empty()) file.emplace("--page", std::vector{html::page_file(page, "search")});
  });
  const auto paths = query_paths(queries, settings);
  const bool needs_no_network = paths && names_feature_file(settings.path("data"));
  const bool by_name = needs_no_network && !settings.given("load") &&
                       (paths->empty() || !std::ranges::all_of(*paths, names_feature_file));
  Checkpoint weights = weights_for(needs_no_network, settings, world, observer);
  std::optional<AskedImages> asked;
  if (!by_name) asked.emplace(queries, "image", "IMAGE", settings, world, observer);
  const AskedImages known({}, "data", "--data", settings, world, observer);
  const std::vector<int64_t> rows = by_name ? rows_named(*paths, *known.all()) : std::vector<int64_t>();
  const DatasetPtr query_images = asked ? asked->all() : subset(known.all(), rows);

  const Session session(settings, world, observer);
  std::vector all = known.sets();  // First, so that a lone query is scaled as they are.
  if (asked) all.insert(all.end(), asked->sets().begin(), asked->sets().end());
  const Embedder embedder(session, settings, std::move(weights), all);
  Features features;
  if (asked) {
    features = gather_features(world, embedder.features_of(asked->sets()));
    asked->require_all(features.indices);
    if (features.rows() == 0) {
      throw Shared<InputError>(fmt::format("{} cannot be read. Search with another image.", query_images->name(0)));
    }
  }
  const Features bank = embedder.features_of(known.sets());
  if (by_name) features = features_of_rows(world, bank, rows);

  const int64_t k = settings.integer("top-k", 10);
  NeighbourLists nearest = nearest_neighbours(session, features, bank, k + 1);
  SearchResult result;
  for (int64_t query = 0; query < features.rows(); ++query) {
    const std::string name = query_images->name(features.indices[query]);
    leave_out_query(nearest[query], name, *known.all(), k);
    for (const auto [cosine, index] : nearest[query]) {
      result.rows.push_back({name, known.all()->name(index), six_decimals(std::min(cosine, 1.F))});
    }
  }
  if (result.rows.empty()) observer.note("--data has no other image than the query itself");
  if (file) {
    const PixelFormat& pixels = embedder.weights().model.pixels;
    (*file)[0].write(search_page({query_images, pixels}, {known.all(), pixels}, features.indices, nearest,
                                 settings.path("data").string()));
    file->commit();
    observer.note("the pictures are in " + page.string());
  }
  return result;
}

}  // namespace tacit
