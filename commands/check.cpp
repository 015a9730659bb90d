#include "commands/check.h"

#include <fmt/core.h>

#include <algorithm>

#include "data/codecs/png_encoder.h"
#include "dist/cores.h"
#include "dist/together.h"
#include "io/outputs.h"
#include "run/work_meter.h"
#include "weights/model.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

// For how it would read their pixels.
ModelSpec model_trained_on(const Dataset& images, const Settings& settings) {
  Settings own(model_settings());
  settings.pass_to(own);
  give_pixel_settings(own, images, nullptr);
  return ModelSpec::resolve(own, {});
}

void write_sheet(const Splits& data, const ModelSpec& model, const std::filesystem::path& path, uint64_t seed,
                 Observer& observer) {
  Outputs file("--sheet", {{path, [](const auto& there) { return software_of_png(there) == view_sheet_software; }}});
  const ImageSize typical = data.train->typical_size();
  const int side = std::min({typical.height, typical.width, 224});
  ViewRecipe recipe = moco_v2_view({side, side});
  if (side <= 64) recipe.effects.pop_back();  // Recipes for small images have no blur.
  file[0].write(view_sheet(data.train, for_pixels_of(model, recipe), seed));
  file.commit();
  observer.note(fmt::format("{} shows some images, each followed by MoCo v2 views of it", path.string()));
}

CheckResult check(Settings& settings, int threads, Observer& observer) {
  if (!settings.given("data")) throw InputError("check needs the data to look at, as in `tacit check photos/`.");
  const std::filesystem::path sheet = settings.path("sheet");
  if (settings.given("sheet") && sheet.extension() != ".png") {
    throw InputError("--sheet must name a .png file, as in --sheet views.png.");
  }
  const Splits data = open_data(settings);
  for (const std::string& note : data.notes) observer.note("Note: " + note);
  const ModelSpec model = model_trained_on(*data.train, settings);
  tell_pixels(model, observer);
  if (!sheet.empty()) write_sheet(data, model, sheet, settings.integer("seed", 0), observer);

  const int64_t images = data.train->size() + (data.val ? data.val->size() : 0);
  observer.note(fmt::format("Decoding {} images", images));
  WorkMeter meter(observer, "decoding images", images);
  return {inspect(data, model.pixels, threads, [&](int64_t done) { meter.advance(done); }), data.train->classes(),
          data.notes, data.val != nullptr};
}

}  // namespace

Command check_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      "check", "Say what a data set holds and what is wrong with it",
      "  tacit check photos/\n"
      "  tacit check train.csv --val val.csv --sheet views.png",
      joined(
          {{{.name = "data", .type = path, .role = launch, .help = "Anything that --data accepts", .positional = true},
            {"val", path, launch, "Validation images, in place of any inside the data"},
            {"sheet", path, launch, "Write a PNG of augmented views here"},
            {"seed", integer, launch, "Chooses the sheet's images and views (0)"},
            {"loader-threads", integer, launch, "Threads that decode (one for each core)", 1, 1024}},
           data_settings(),
           pixel_settings()})};
}

CheckResult run_check(Settings& settings, Communicator& world, Observer& observer) {
  const auto threads = static_cast<int>(settings.integer("loader-threads", cores_for_this_rank(world)));
  CheckResult result;
  together(world, [&] {
    if (world.ranks().rank == 0) result = check(settings, threads, observer);
  });
  return result;
}

}  // namespace tacit
