#include "commands/embed.h"

#include "dist/together.h"
#include "evaluate/open_images.h"

namespace tacit {

Command embed_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {"embed", "Write a trained trunk's pooled features for each image",
          "  tacit embed --load runs/v2 --data photos/ --out features.npy\n"
          "  tacit embed --load resnet50.pth --data photos/ --out features.npy\n"
          "  tacit embed --load dinov2-small --data photos/ --features patches --out patches.npy",
          inference_settings({{"data", path, launch, "The images; a validation split follows the training split"},
                              {"out", path, launch, "F.npy gets a row for each readable image, and F.csv their paths"}},
                             FrozenEncoder::Tokens::patches),
          true};
}

EmbedResult embed_into(const std::filesystem::path& out, const Embedder& embedder, const Splits& data,
                       std::optional<Outputs>& files) {
  const EmbedResult result{write_embeddings(embedder, data, files), out};
  tell_embeddings(embedder.session().observer, result, out);
  return result;
}

EmbedResult run_embed(Settings& settings, Communicator& world, Observer& observer) {
  const std::filesystem::path out = settings.path("out");
  std::optional<Outputs> files;
  together(world, [&] {
    if (out.extension() != ".npy") throw InputError("--out must name a .npy file, as in --out features.npy.");
    if (world.ranks().rank == 0) files.emplace("--out", embedding_files(out), std::vector{settings.path("data")});
  });
  Checkpoint weights = load_weights_on_all_ranks(settings.path("load"), "--load", world, observer);
  const Splits data = open_all_images(settings.path("data"), "--data", settings, world, observer);
  const Session session(settings, world, observer);
  return embed_into(out, Embedder(session, settings, std::move(weights), data.sets()), data, files);
}

}  // namespace tacit
