#include "evaluate/embedder.h"

#include <fmt/core.h>

#include <optional>

#include "dist/together.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

using Tokens = FrozenEncoder::Tokens;

Tokens chosen_tokens(const Model& model, Settings& settings) {
  if (settings.text("features", "trunk") != "patches") return Tokens::pooled;
  if (model.is_transformer()) return Tokens::patches;
  throw InputError(
      fmt::format("--features patches needs a Vision Transformer, and --load is a {}. Leave out --features, or load a "
                  "ViT such as dinov2-small.",
                  model.arch));
}

}  // namespace

Head chosen_head(const ModelSpec& model, Settings& settings) {
  if (settings.text("features", "trunk") != "head") return {};
  if (!model.head.empty() || model.output == ModelSpec::Output::head) return model.head;
  throw InputError(
      "--features head needs a projection head or an embedding layer, and --load has none. Leave out --features.");
}

SettingSpecs embedder_settings(Tokens offered) {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  SettingSpecs specs = load_settings();
  specs.push_back({.name = "features",
                   .type = text,
                   .role = launch,
                   .help = "The trunk's pooled features (the default), or the projection head's outputs",
                   .choices = {"trunk", "head"}});
  if (offered == Tokens::patches) {
    specs.back().help += ", or a ViT's patch tokens";
    specs.back().choices.emplace_back("patches");
  }
  specs.push_back({"batch", integer, launch, "Images at a time (64 for each rank, or fewer for a large ViT)", 1});
  return specs;
}

Embedder::Embedder(const Session& session, Settings& settings)
    : Embedder(session, settings,
               load_weights_on_all_ranks(settings.path("load"), "--load", session.world, session.observer)) {}

Embedder::Embedder(const Session& session, Settings& settings, Checkpoint weights,
                   const std::vector<DatasetPtr>& images, const std::optional<Head>& head)
    : session_(session), weights_(std::move(weights)) {
  size_t bytes = 0;
  for (const auto& [name, array] : weights_.tensors) bytes += name.starts_with("encoder.") ? array.bytes.size() : 0;
  // They are copied to be folded, and again to the device.
  session.require_memory(2 * bytes, [](size_t /*available*/) { return "The weights alone do not fit."; });
  together(session.world, [&] {
    fit_to_images(weights_, settings, images, session.observer);
    const Model model(weights_.model);
    const int ranks = session.world.ranks().count;
    rows_per_rank_ = ceil_div(settings.integer("batch", model.rows_at_once(64) * ranks), ranks);
    encoder_ = std::make_shared<FrozenEncoder>(*session.backend, session.precision, model,
                                               head ? *head : chosen_head(model, settings), weights_.tensors,
                                               head ? Tokens::pooled : chosen_tokens(model, settings));
  });
  weights_.tensors.clear();
}

FeatureExtractor Embedder::extractor(const DatasetPtr& data, std::shared_ptr<Program> earlier) const {
  return {session_, encoder_, model().centre_view(), data, rows_per_rank_, true, std::move(earlier)};
}

FeatureExtractor Embedder::extractor(const DatasetPtr& data, const ViewRecipe& view) const {
  return {session_, encoder_, view, data, rows_per_rank_, true};
}

}  // namespace tacit
