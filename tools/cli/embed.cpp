#include <fmt/core.h>

#include "dist/together.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/cli/scoring.h"
#include "train/evaluate/embedder.h"

namespace tacit::cli {
namespace {

int run_embed(Settings& settings, Communicator& world) {
  Console console(world.ranks());
  const bool writes = world.ranks().rank == 0;
  const std::filesystem::path out = settings.path("out");
  std::optional<Outputs> files;
  together(world, [&] {
    if (out.extension() != ".npy") throw InputError("--out must name a .npy file, as in --out features.npy.");
    if (writes) files.emplace("--out", embedding_files(out), std::vector{settings.path("data")});
  });
  Checkpoint weights = load_weights_on_all_ranks(settings.path("load"), "--load", world, console);
  const Splits data = open_all_images(settings.path("data"), "--data", settings, world, console);

  const Session session(settings, world, console);
  const auto [rows, width, unreadable] = write_embeddings(Embedder(session, settings, std::move(weights)), data, files);
  console.note(fmt::format("{} rows of {} features are in {}, and their paths in {}{}", rows, width, out.string(),
                           paths_beside(out).string(),
                           unreadable > 0 ? fmt::format("; unreadable and left out: {}", unreadable) : ""));
  if (writes && settings.flag("json")) {
    fmt::print("{}\n", to_json({{"rows", rows}, {"features", width}, {"skipped", unreadable}, {"out", out.string()}}));
  }
  return 0;
}

}  // namespace

Command embed_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      "embed", "Write a trained trunk's pooled features for each image",
      "  tacit embed --load runs/v2 --data photos/ --out features.npy\n"
      "  tacit embed --load resnet50.pth --data photos/ --out features.npy",
      inference_settings({{"data", path, launch, "The images; a validation split follows the training split"},
                          {"out", path, launch, "F.npy gets a row for each readable image, and F.csv their paths"}}),
      run_embed};
}

}  // namespace tacit::cli
