#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "data/inspect.h"
#include "data/png_encoder.h"
#include "engine/error.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "train/cores.h"
#include "train/inert_text.h"
#include "train/storage/outputs.h"

namespace tacit::cli {
namespace {

using Json = nlohmann::ordered_json;

// A heading with the count, then the first few items. --json has them all.
void print_list(std::string_view heading, const auto& items, const auto& describe) {
  constexpr size_t shown = 20;
  fmt::print(stderr, "{}: {}\n", heading, items.size());
  for (size_t i = 0; i < std::min(items.size(), shown); ++i) fmt::print(stderr, "  {}\n", inert(describe(items[i])));
  if (items.size() > shown) fmt::print(stderr, "  and {} more, which --json lists\n", items.size() - shown);
}

void print_split(std::string_view name, const SplitReport& split, const std::vector<std::string>& classes) {
  fmt::print(stderr, "{}: {} usable images\n  height x width: smallest {}, median {}, largest {}\n", name, split.usable,
             to_string(split.smallest), to_string(split.median), to_string(split.largest));
  if (split.unlabelled == split.usable) return fmt::print(stderr, "  no labels\n");
  const auto& counts = split.class_counts;
  const auto [fewest, most] = std::ranges::minmax_element(counts);
  fmt::print(stderr, "  {} classes, from {} images ({}) to {} ({})\n", classes.size(), *fewest,
             inert(classes[fewest - counts.begin()]), *most, inert(classes[most - counts.begin()]));
  if (split.unlabelled > 0) fmt::print(stderr, "  {} images have no label\n", split.unlabelled);
}

void print_report(const Splits& data, const Inspection& found) {
  print_split("Training", found.train, data.train->classes());
  if (data.val) print_split("Validation", found.val, data.train->classes());
  print_list("Unreadable", found.skipped,
             [](const SkippedImage& image) { return fmt::format("{}: {}", image.name, image.reason); });
  print_list("Groups of exact duplicates", found.duplicates, [](const std::vector<std::string>& names) {
    return fmt::format("{} = {}{}", names[0], names[1],
                       names.size() > 2 ? fmt::format(" and {} more", names.size() - 2) : "");
  });
  if (data.val) {
    print_list("Validation images that are also in training", found.overlap,
               [](const auto& pair) { return fmt::format("{} = {}", pair.second, pair.first); });
  }
}

Json split_json(const SplitReport& split) {
  const auto sides = [](ImageSize size) { return Json::array({size.height, size.width}); };
  return {{"usable", split.usable},         {"class_counts", split.class_counts},
          {"unlabelled", split.unlabelled}, {"smallest", sides(split.smallest)},
          {"median", sides(split.median)},  {"largest", sides(split.largest)}};
}

void print_json(const Splits& data, const Inspection& found) {
  Json skipped = Json::array(), overlap = Json::array();
  for (const auto& [name, reason] : found.skipped) skipped.push_back({{"path", name}, {"reason", reason}});
  for (const auto& [train, val] : found.overlap) overlap.push_back({{"train", train}, {"val", val}});
  const Json report{{"usable", found.train.usable + found.val.usable},
                    {"skipped", skipped},
                    {"classes", data.train->classes()},
                    {"train", split_json(found.train)},
                    {"val", data.val ? split_json(found.val) : Json()},
                    {"duplicates", found.duplicates},
                    {"overlap", overlap},
                    {"notes", data.notes}};
  fmt::print("{}\n", report.dump(-1, ' ', false, Json::error_handler_t::replace));  // A name need not be UTF-8.
}

void write_sheet(const Splits& data, const std::filesystem::path& path, uint64_t seed, Console& console) {
  Outputs file("--sheet", {{path, [](const auto& there) { return software_of_png(there) == view_sheet_software; }}});
  const ImageSize typical = data.train->typical_size();
  const int side = std::min({typical.height, typical.width, 224});
  ViewRecipe recipe = moco_v2_view({side, side});
  if (side <= 64) recipe.effects.pop_back();  // Recipes for small images have no blur.
  file[0].write(view_sheet(data.train, recipe, seed));
  file.commit();
  console.note(fmt::format("{} shows some images, each followed by MoCo v2 views of it", path.string()));
}

int run_check(Settings& settings, Communicator& world) {
  const auto threads = static_cast<int>(settings.integer("loader-threads", cores_for_this_rank(world)));
  if (world.ranks().rank != 0) return 0;
  if (!settings.given("data")) throw InputError("check needs the data to look at, as in `tacit check photos/`.");
  const std::filesystem::path sheet = settings.path("sheet");
  if (settings.given("sheet") && sheet.extension() != ".png") {
    throw InputError("--sheet must name a .png file, as in --sheet views.png.");
  }
  const Splits data = open_dataset(settings.path("data"), settings.path("val"),
                                   settings.real("max-megapixels", default_max_megapixels));
  Console console(world.ranks());
  for (const std::string& note : data.notes) console.note("Note: " + note);
  if (!sheet.empty()) write_sheet(data, sheet, settings.integer("seed", 0), console);

  const int64_t images = data.train->size() + (data.val ? data.val->size() : 0);
  console.note(fmt::format("Decoding {} images", images));
  WorkMeter meter(console, "decoding images", images);
  const Inspection found = inspect(data, threads, [&] { meter.advance(); });
  print_report(data, found);
  if (settings.flag("json")) print_json(data, found);
  return 0;
}

}  // namespace

Command check_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"check",
          "Say what a data set holds and what is wrong with it",
          "  tacit check photos/\n"
          "  tacit check train.csv --val val.csv --sheet views.png",
          {{.name = "data", .type = path, .role = launch, .help = "Anything that --data accepts", .positional = true},
           {"val", path, launch, "Validation images, in place of any inside the data"},
           {"sheet", path, launch, "Write a PNG of augmented views here"},
           {"seed", integer, launch, "Chooses the sheet's images and views (0)"},
           {"loader-threads", integer, launch, "Threads that decode (one for each core)", 1, 1024},
           {"max-megapixels", real, launch, "Refuse larger images (256)", 1e-6},
           json_setting()},
          run_check};
}

}  // namespace tacit::cli
