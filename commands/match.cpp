#include "commands/match.h"

#include <fmt/core.h>

#include "data/codecs/png_encoder.h"
#include "data/pairs/flo.h"
#include "dist/cores.h"
#include "dist/together.h"
#include "engine/random.h"
#include "io/input_file.h"
#include "io/outputs.h"
#include "methods/dense/flow_finder.h"
#include "methods/dense/match_images.h"
#include "methods/dense/match_picture.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view picture_software = "tacit match", mask_software = "tacit kept matches";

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

Output mask_file(const fs::path& png, const fs::path& picture) {
  if (png.extension() != ".png") throw InputError("--kept must name a .png file, as in --kept kept.png.");
  if (fs::absolute(png).lexically_normal() == fs::absolute(picture.empty() ? "." : picture).lexically_normal()) {
    throw InputError(fmt::format("--kept {} is where --out puts its picture. Name another file.", png.string()));
  }
  return {png, [](const fs::path& file) { return software_of_png(file) == mask_software; }};
}

std::string png_of_mask(const std::vector<uint8_t>& mask, ImageSize size) {
  std::vector<uint8_t> rgb;
  for (const uint8_t white : mask) rgb.insert(rgb.end(), 3, white != 0 ? 255 : 0);
  return encode_png({rgb.data(), size}, mask_software);
}

FoundFlow find_flow_with(const Checkpoint& run, Settings& settings, Observer& observer, const MatchImage& source,
                         const MatchImage& target, float radius) {
  SingleProcess alone;
  const Session session(settings, alone, observer);
  Matcher matcher(*session.backend, session.program);
  const FlowOptions options{.reach = {radius, source.whole, target.whole},
                            .raw = settings.flag("raw"),
                            .threads = static_cast<int>(settings.integer("threads", cores_for_this_rank(alone)))};
  PyramidLevel images{{{source, source.size}, {target, target.size}}};
  if (run.model.has_trunk()) {
    const FrozenEncoder transformer(*session.backend, session.precision, Model(run.model), {}, run.tensors,
                                    FrozenEncoder::Tokens::patches);
    return find_flow(session, transformer, matcher, std::move(images), options);
  }
  PixelEncoder encoder(session, run.model, run.tensors);
  return find_flow(encoder, matcher, std::move(images), options);
}

MatchResult match(Settings& settings, Observer& observer, const std::optional<BareImage>& source_pixels,
                  const std::optional<BareImage>& target_pixels) {
  MatchResult result{.flow_file = settings.path("out"), .kept_file = settings.path("kept")};
  const std::vector inputs{settings.path("source"), settings.path("target"), settings.path("source-mask"),
                           settings.path("target-mask")};
  std::optional<Outputs> files, mask;
  if (settings.given("out")) {
    result.picture_file = fs::path(result.flow_file).replace_extension(".png");
    files.emplace("--out", flow_files(result.flow_file, result.picture_file), inputs);
  }
  if (settings.given("kept"))
    mask.emplace("--kept", std::vector{mask_file(result.kept_file, result.picture_file)}, inputs);
  Checkpoint run = load_weights(settings.path("load"), "--load", observer);
  if (run.model.has_trunk() && !Model(run.model).is_transformer()) {
    throw InputError(fmt::format("--load must name a run of `tacit dense` or a ViT, and names a {}.", run.model.arch));
  }
  fit_to_sides(run, settings, source_pixels, target_pixels, observer);
  const auto [source, target] = open_sides(settings, run.model, source_pixels, target_pixels);

  const auto radius = static_cast<float>(settings.real("radius", INFINITY));
  const FoundFlow found = find_flow_with(run, settings, observer, source, target, radius);
  const Picture picture = match_picture(found.images[0].side(), found.images[1].side(), found.flow);
  CheckedFlow full = flow_at_full_size(found, source, target, radius);
  const bool marks_dropped = settings.text("dropped", "fill") == "unknown";
  for (size_t pixel = 0; pixel < full.kept.size() && marks_dropped; ++pixel) {
    if (full.kept[pixel] == 0) std::fill_n(&full.flow[2 * pixel], 2, unknown_flow);
  }
  result.flow = Array::of({source.whole.height, source.whole.width, 2}, full.flow);
  result.kept = Array::of({source.whole.height, source.whole.width}, full.kept);
  result.picture = picture.array();

  if (mask) (*mask)[0].write(png_of_mask(full.kept, source.whole));
  if (files) {
    const std::string flo = to_flo(source.whole, full.flow);
    (*files)[0].write(flo);
    (*files)[1].write(encode_png(picture.pixels(), software_beside(flo)));
    files->commit();
    const double share = static_cast<double>(std::ranges::count(found.kept, 1)) /
                         static_cast<double>(std::ranges::count(source.mask, 1));
    observer.note(fmt::format("matched at {}{}; the flow is in {}, and a picture in {}", to_string(source.size),
                              settings.flag("raw") ? "" : fmt::format(", {:.1f}% in both directions", 100 * share),
                              result.flow_file.string(), result.picture_file.string()));
  }
  if (mask) mask->commit();
  return result;
}

}  // namespace

Command match_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      "match", "Find each pixel of one image in another, with a dense run or a ViT",
      "  tacit match --load runs/dense a.jpg b.jpg\n"
      "  tacit match --load dinov2-small a.jpg b.jpg --radius 30 --kept kept.png\n"
      "  tacit match --load runs/dense a.jpg b.jpg --source-mask a-mask.png --target-mask b-mask.png --out ab.flo",
      joined(
          {{{.name = "source", .type = path, .role = launch, .help = "The image to match", .positional = true},
            {.name = "target", .type = path, .role = launch, .help = "The image to search", .positional = true},
            {"load", path, launch, "A run or a checkpoint of `tacit dense`, or any ViT, such as dinov2-small"},
            {"out", path, launch, "F.flo gets the flow, and F.png a picture (match.flo)"},
            {"source-mask", path, launch,
             "White on the foreground; default: all, or for a geo network all but a black surround"},
            {"target-mask", path, launch, "The same for the target"},
            {"radius", real, launch, "Search only this far from each pixel, in pixels; default: everywhere", 0, 1e6},
            {.name = "dropped",
             .type = text,
             .role = launch,
             .help = "The flow where a match does not hold both ways: filled in from around it (fill), or 1e10",
             .choices = {"fill", "unknown"}},
            {"kept", path, launch, "F.png gets a mask that is white where the match holds in both directions"},
            {"raw", flag, launch, "Take each feature's nearest neighbour, and neither check nor refine it"},
            {"full-size", flag, launch, "Do not first halve an image to 2.2 megapixels, or to a geo network's size"}},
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
