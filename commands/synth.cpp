#include "commands/synth.h"

#include <fmt/core.h>

#include "data/pairs/pair_files.h"
#include "data/pairs/synthetic/generator.h"
#include "data/pairs/warped_photos.h"
#include "dist/cores.h"
#include "dist/together.h"
#include "run/work_meter.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

SyntheticOptions synthetic_options(Settings& settings) {
  using enum SyntheticOptions::Identities;
  const std::string identities = settings.text("identities", "mixed");
  return {.size = resolve_size(settings, "image-size", {384, 256}),
          .count = settings.integer("count", 100),
          .seed = static_cast<uint64_t>(settings.integer("seed", 0)),
          .identities = identities == "mixed" ? mixed : (identities == "same" ? same : different),
          .held_out = settings.flag("held-out"),
          .mesh = settings.path("mesh")};
}

std::shared_ptr<const PairSet> pairs_to_write(Settings& settings, int threads) {
  const SyntheticOptions options = synthetic_options(settings);
  if (!settings.given("data")) return PairGenerator(threads).pairs(options);
  for (const char* name : {"identities", "mesh"}) {
    if (settings.given(name)) throw InputError(settings.origin(name) + " is for figures. Leave it out, or --data.");
  }
  const DatasetPtr photos = open_dataset(settings.path("data")).train;
  auto pairs = warped_pairs(photos, {.size = options.size,
                                     .count = options.count,
                                     .seed = options.seed,
                                     .held_out = options.held_out,
                                     .pixels = {.ranges = ranges_of(*photos, {})}});
  pairs->pair(0);  // Fails before a folder is made.
  return pairs;
}

SynthResult write_synthetic_set(Settings& settings, int threads, Observer& observer) {
  const fs::path out = settings.path("out");
  if (out.empty()) throw InputError("--out is missing. Name a new or empty folder.");
  std::error_code error;
  if (fs::exists(out, error) && !(fs::is_directory(out, error) && fs::is_empty(out, error))) {
    throw InputError(fmt::format("--out {} is in use. Name a new or empty folder.", out.string()));
  }
  const auto pairs = pairs_to_write(settings, threads);
  if (fs::create_directories(out, error); error) {
    throw InputError(fmt::format("--out {} cannot be made: {}. Name another folder.", out.string(), error.message()));
  }

  const auto [height, width] = pairs->image_size();
  observer.note(fmt::format("Rendering {} pairs of {}x{}", pairs->size(), height, width));
  WorkMeter meter(observer, "writing pairs", pairs->size());
  write_pairs(out, *pairs, threads, [&](int64_t done) { meter.advance(done); });
  const std::string list = out / pair_list_name;
  observer.note(list + " lists them");
  return {pairs->size(), list};
}

}  // namespace

Command synth_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"synth",
          "Make pairs with exact flow, from photographs or of a posed figure",
          "  tacit synth --out pairs/train --count 1000\n"
          "  tacit synth --out pairs/warped --data photos/ --held-out\n"
          "  tacit synth --out pairs/inter --held-out --identities different --mesh makehuman/",
          {{"out", path, launch, "A new or empty folder"},
           {"data", path, launch, "Photographs to warp, in place of the figure"},
           {"count", integer, launch, "Pairs (100)", 1, 1e7},
           {"image-size", text, launch, "N or HxW (384x256)"},
           {.name = "identities",
            .type = text,
            .role = launch,
            .help = "Whether a pair shows one person or two (mixed)",
            .choices = {"same", "different", "mixed"}},
           {"held-out", flag, launch, "People and poses, or warps, for testing, apart from those for training"},
           {"mesh", path, launch, "A rigged mesh: an .obj file, or its folder (a built-in body)"},
           {"seed", integer, launch, "Chooses the people, poses, cameras and lights (0)"},
           {"threads", integer, launch, "Threads that render (one for each core)", 1, 1024}}};
}

SynthResult run_synth(Settings& settings, Communicator& world, Observer& observer) {
  const auto threads = static_cast<int>(settings.integer("threads", cores_for_this_rank(world)));
  SynthResult result;
  together(world, [&] {
    if (world.ranks().rank == 0) result = write_synthetic_set(settings, threads, observer);
  });
  return result;
}

}  // namespace tacit
