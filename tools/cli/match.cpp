#include <fmt/core.h>

#include "data/png_encoder.h"
#include "data/sources/file.h"
#include "dist/together.h"
#include "engine/random.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/cli/match_images.h"
#include "train/evaluate/pixel_encoder.h"
#include "train/exchange/flo.h"
#include "train/monitor/match_picture.h"
#include "train/recipes/dense.h"
#include "train/storage/outputs.h"
#include "train/weights.h"

namespace tacit::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view picture_software = "tacit match";

// A .flo file has no room for a mark, so its picture carries its hash.
std::string software_beside(std::string_view flo) {
  return fmt::format("{} {:016x}", picture_software, hash_text(flo));
}

Outputs claim_files(Settings& settings, const fs::path& flo, const fs::path& png) {
  if (flo.extension() != ".flo") throw InputError("--out must name a .flo file, as in --out match.flo.");
  const auto is_our_picture = [](const fs::path& file) { return software_of_png(file).starts_with(picture_software); };
  const auto is_our_flow = [&](const fs::path& file) {
    return fs::is_regular_file(png) && software_of_png(png) == software_beside(sources::read_unpacked(file));
  };
  return {
      "--out",
      {{flo, is_our_flow}, {png, is_our_picture}},
      {settings.path("source"), settings.path("target"), settings.path("source-mask"), settings.path("target-mask")}};
}

void match(Settings& settings, Console& console) {
  const fs::path flo = settings.given("out") ? settings.path("out") : "match.flo";
  const fs::path png = fs::path(flo).replace_extension(".png");
  Outputs files = claim_files(settings, flo, png);
  const Checkpoint run = load_weights(settings.path("load"), "--load", console);
  if (run.method != "dense") throw InputError("--load must name a run of `tacit dense`.");
  const ImageSize trained = dense_image_size(run.settings);
  const Shown source = open_side(settings, "source", trained), target = open_side(settings, "target", trained);

  SingleProcess alone;
  const Session session(settings, alone, console);
  PixelEncoder encoder(session, dense_network(run.settings), run.tensors);
  const std::vector<float> ours = encoder(source.rgb, source.size), theirs = encoder(target.rgb, target.size);
  const FeatureMap from{source.size, ours, source.mask}, to{target.size, theirs, target.mask};
  const std::vector<float> flow = Matcher(*session.backend, session.program).flow(from, to);

  const std::string flow_file = to_flo(source.whole, flow_at_full_size(flow, source, target));
  files[0].write(flow_file);
  files[1].write(
      encode_png(match_picture({source.rgb, from}, {target.rgb, to}, flow).pixels(), software_beside(flow_file)));
  files.commit();
  console.note(fmt::format("matched at {}; the flow is in {}, and a picture in {}", to_string(source.size),
                           flo.string(), png.string()));
  if (settings.flag("json")) fmt::print("{}\n", to_json({{"flow", flo.string()}, {"picture", png.string()}}));
}

int run_match(Settings& settings, Communicator& world) {
  Console console(world.ranks());
  together(world, [&] {
    if (world.ranks().rank == 0) match(settings, console);
  });
  return 0;
}

}  // namespace

Command match_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"match", "Find each pixel of one image in another, with a dense run",
          "  tacit match --load runs/dense a.jpg b.jpg\n"
          "  tacit match --load runs/dense a.jpg b.jpg --source-mask a-mask.png --target-mask b-mask.png --out ab.flo",
          joined({{{.name = "source", .type = path, .role = launch, .help = "The image to match", .positional = true},
                   {.name = "target", .type = path, .role = launch, .help = "The image to search", .positional = true},
                   {"load", path, launch, "A run folder or a checkpoint of `tacit dense`"},
                   {"out", path, launch, "F.flo gets the flow, and F.png a picture (match.flo)"},
                   {"source-mask", path, launch, "White on the foreground; default: all but a black surround"},
                   {"target-mask", path, launch, "The same for the target"},
                   {"full-size", flag, launch, "Do not first halve an image down to about the size trained on"}},
                  device_settings(),
                  {json_setting()}}),
          run_match};
}

}  // namespace tacit::cli
