#include "commands/match.h"

#include <fmt/core.h>

#include "data/codecs/png_encoder.h"
#include "data/pairs/flo.h"
#include "dist/together.h"
#include "engine/random.h"
#include "io/input_file.h"
#include "io/outputs.h"
#include "methods/dense/match_images.h"
#include "methods/dense/match_picture.h"
#include "methods/dense/pixel_encoder.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view picture_software = "tacit match";

// A .flo file has no room for a mark, so its picture carries its hash.
std::string software_beside(std::string_view flo) {
  return fmt::format("{} {:016x}", picture_software, hash_text(flo));
}

std::vector<Output> flow_files(const fs::path& flo, const fs::path& png) {
  if (flo.extension() != ".flo") throw InputError("--out must name a .flo file, as in --out match.flo.");
  const auto is_our_picture = [](const fs::path& file) { return software_of_png(file).starts_with(picture_software); };
  const auto is_our_flow = [png](const fs::path& file) {
    return fs::is_regular_file(png) && software_of_png(png) == software_beside(read_unpacked(file));
  };
  return {{flo, is_our_flow}, {png, is_our_picture}};
}

MatchResult match(Settings& settings, Observer& observer, const std::optional<BareImage>& source_pixels,
                  const std::optional<BareImage>& target_pixels) {
  MatchResult result{.flow_file = settings.path("out")};
  std::optional<Outputs> files;
  if (settings.given("out")) {
    result.picture_file = fs::path(result.flow_file).replace_extension(".png");
    files.emplace("--out", flow_files(result.flow_file, result.picture_file),
                  std::vector{settings.path("source"), settings.path("target"), settings.path("source-mask"),
                              settings.path("target-mask")});
  }
  Checkpoint run = load_weights(settings.path("load"), "--load", observer);
  if (run.model.has_trunk()) throw InputError("--load must name a run of `tacit dense`.");
  fit_to_sides(run, settings, source_pixels, target_pixels, observer);
  const MatchImage source = open_side(settings, "source", run.model, source_pixels);
  const MatchImage target = open_side(settings, "target", run.model, target_pixels);

  SingleProcess alone;
  const Session session(settings, alone, observer);
  PixelEncoder encoder(session, run.model, run.tensors);
  const std::vector<float> ours = encoder(source, source.size), theirs = encoder(target, target.size);
  const FeatureMap from{source.size, ours, source.mask}, to{target.size, theirs, target.mask};
  const std::vector<float> flow = Matcher(*session.backend, session.program).flow(from, to);
  const std::vector<float> full_flow = flow_at_full_size(flow, source, target);
  const Picture picture = match_picture({source.rgb, from}, {target.rgb, to}, flow);
  result.flow = Array::of({source.whole.height, source.whole.width, 2}, full_flow);
  result.picture = picture.array();
  if (!files) return result;

  const std::string flo = to_flo(source.whole, full_flow);
  (*files)[0].write(flo);
  (*files)[1].write(encode_png(picture.pixels(), software_beside(flo)));
  files->commit();
  observer.note(fmt::format("matched at {}; the flow is in {}, and a picture in {}", to_string(source.size),
                            result.flow_file.string(), result.picture_file.string()));
  return result;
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
                  pixel_settings(),
                  device_settings()})};
}

MatchResult run_match(Settings& settings, Communicator& world, Observer& observer,
                      const std::optional<BareImage>& source, const std::optional<BareImage>& target) {
  MatchResult result;
  together(world, [&] {
    if (world.ranks().rank == 0) result = match(settings, observer, source, target);
  });
  return result;
}

}  // namespace tacit
