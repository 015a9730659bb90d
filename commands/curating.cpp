#include "commands/curating.h"

#include "dist/cores.h"
#include "dist/together.h"
#include "evaluate/feature_file.h"
#include "evaluate/feature_store.h"

namespace tacit {
namespace {

constexpr const char* curating_network = "dinov2-small";

}  // namespace

SettingSpecs curating_settings(const SettingSpecs& own) {
  SettingSpecs specs = joined({own, inference_settings({store_setting()})});
  std::ranges::find(specs, "load", &SettingSpec::name)->help += std::string("; default: ") + curating_network;
  return specs;
}

Checkpoint curating_weights(const std::vector<std::filesystem::path>& inputs, Settings& settings, Communicator& world,
                            Observer& observer) {
  const auto names_images = [](const std::filesystem::path& path) {
    return !path.empty() && !names_feature_file(path);
  };
  const bool has_images = std::ranges::any_of(inputs, names_images);
  if (has_images && std::ranges::any_of(inputs, names_feature_file) && !settings.given("load")) {
    throw Shared<InputError>("there are both images and stored features. Give --load the network that made those.");
  }
  if (has_images) settings.give("load", curating_network, "the default of --load");
  return weights_for(!has_images, settings, world, observer);
}

Embeddings embed_on_all_ranks(const std::vector<std::vector<DatasetPtr>>& lists, Checkpoint weights, Settings& settings,
                              Communicator& world, Observer& observer) {
  std::vector<DatasetPtr> all;
  for (const std::vector<DatasetPtr>& sets : lists) all.insert(all.end(), sets.begin(), sets.end());
  const Session session(settings, world, observer);
  const Embedder embedder(session, settings, std::move(weights), all);
  Embeddings embeddings{.pixels = embedder.weights().model.pixels};
  for (const std::vector<DatasetPtr>& sets : lists) {
    const Features& features = embeddings.features.emplace_back(embedder.features_on_first_rank(sets));
    together(world, [&] {
      if (world.ranks().rank != 0) return;
      if (features.rows() == 0) throw InputError("no image can be read. See `tacit check`.");
      if (std::ranges::all_of(features.values, [](float value) { return std::isfinite(value); })) return;
      throw InputError("the features of --load are not finite. Try --precision fp32, or other weights.");
    });
  }
  return embeddings;
}

LoneSession::LoneSession(Settings& settings, Observer& observer)
    : session(settings, alone, observer),
      threads(static_cast<int>(settings.integer("threads", cores_for_this_rank(alone)))) {}

}  // namespace tacit
