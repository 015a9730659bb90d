#include <fmt/core.h>

#include "dist/together.h"
#include "tools/cli/console.h"
#include "tools/cli/json_output.h"
#include "tools/cli/scoring.h"
#include "train/evaluate/classifier.h"
#include "train/storage/csv.h"
#include "train/storage/outputs.h"

namespace tacit::cli {
namespace {

constexpr const char* csv_header = "path,class,confidence\n";

int run_predict(Settings& settings, Communicator& world) {
  Console console(world.ranks());
  const bool writes = world.ranks().rank == 0, json = settings.flag("json");
  std::optional<Outputs> file;
  together(world, [&] {
    if (!writes || !settings.given("out")) return;
    file.emplace("--out", std::vector<Output>{{settings.path("out"), file_starts_with(csv_header)}},
                 std::vector{settings.path("data"), settings.path("labeled")});
  });
  Checkpoint run = load_weights_on_all_ranks(settings.path("load"), "--load", world, console);
  const Splits data = open_all_images(settings.path("data"), "--data", settings, world, console);
  const Images voters = open_voters(settings, world, console);

  OwnImages own(settings, run, world);
  const Session session(settings, world, console);
  const Classifier classifier(session, settings, std::move(run), {voters, [&] { return own.voters(); }});

  std::string csv = csv_header;
  std::vector<std::string> objects;
  int64_t images = 0, rows = 0;
  for (const Images& split : data.sets()) {
    images += split->size();
    for (const Prediction& prediction : classifier.predict(split)) {
      const int best = prediction.classes[0];
      if (best < 0) throw Shared<std::runtime_error>("the network's outputs are not finite. Try --precision fp32.");
      const std::string path = split->name(prediction.index), &name = classifier.classes()[best];
      const double confidence = six_decimals(prediction.chances[0]);
      ++rows;
      if (writes) csv += fmt::format("{},{},{:.6f}\n", csv_path(path), csv_text(name), confidence);
      if (writes && json && !file)
        objects.push_back(to_json({{"path", path}, {"class", name}, {"confidence", confidence}}));
    }
  }
  if (rows == 0) throw Shared<InputError>("no image of --data can be read. See `tacit check`.");
  if (!writes) return 0;

  if (rows < images) console.note(fmt::format("unreadable and left out: {}", images - rows));
  JsonObject result{{"rows", rows}, {"skipped", images - rows}};
  if (file) {
    (*file)[0].write(csv);
    file->commit();
    result.emplace_back("out", settings.path("out").string());
    console.note(fmt::format("the classes of {} images are in {}", rows, settings.path("out").string()));
    if (json) fmt::print("{}\n", to_json(result));
  } else if (json) {
    fmt::print("{}\n", with_member(to_json(result), "predictions", json_array(objects)));
  } else {
    print_table(csv);
  }
  return 0;
}

}  // namespace

Command predict_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"predict", "Give each image a class and a confidence, from a PAWS, probe or fine-tuned run",
          "  tacit predict --load runs/paws --data new-photos/ --out classes.csv\n"
          "  tacit predict --load resnet50.pth --labeled examples/ --data cat.jpg",
          inference_settings(joined({{{"data", path, launch, "The images to classify"},
                                      {"out", path, launch, "A CSV file to write; default: standard output"}},
                                     voter_settings()})),
          run_predict};
}

}  // namespace tacit::cli
