#include "evaluate/embedder.h"

#include <fmt/core.h>

#include <optional>

#include "dist/together.h"
#include "evaluate/device_rows.h"
#include "evaluate/feature_file.h"
#include "evaluate/feature_store.h"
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

// This rank's part of the indices from `first` up to `end`.
std::pair<int64_t, int64_t> share_of(int64_t first, int64_t end, Ranks ranks) {
  return {first + (end - first) * ranks.rank / ranks.count, first + (end - first) * (ranks.rank + 1) / ranks.count};
}

// The files among the sets must be as wide as the network's features, or without one as each other.
void require_one_width(const std::vector<DatasetPtr>& sets, int64_t width) {
  std::string whose = "--load gives";
  for (const DatasetPtr& set : sets) {
    const FeatureFile* file = as_feature_file(set);
    if (file == nullptr || file->width() == width) continue;
    if (width > 0) {
      throw InputError(fmt::format("{} {} features in a row, and {} has {}. Embed all with one network.", whose, width,
                                   file->path().string(), file->width()));
    }
    width = file->width();
    whose = file->path().string() + " has";
  }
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

Checkpoint weights_for(bool has_only_files, Settings& settings, Communicator& world, Observer& observer) {
  if (settings.given("load") || !has_only_files) {
    return load_weights_on_all_ranks(settings.path("load"), "--load", world, observer);
  }
  together(world, [&] { refuse_for_feature_files(embedder_settings(), settings); });
  return {};
}

void refuse_for_feature_files(const SettingSpecs& specs, const Settings& settings) {
  for (const SettingSpec& spec : specs) {
    if (!settings.given(spec.name)) continue;
    throw InputError(fmt::format("--{} is for images, and --data names stored features. Leave it out.", spec.name));
  }
}

Embedder::Embedder(const Session& session, Settings& settings)
    : Embedder(session, settings,
               load_weights_on_all_ranks(settings.path("load"), "--load", session.world, session.observer)) {}

Embedder::Embedder(const Session& session, Settings& settings, Checkpoint weights,
                   const std::vector<DatasetPtr>& images, const std::optional<Head>& head)
    : session_(session), weights_(std::move(weights)) {
  if (weights_.tensors.empty() && std::ranges::any_of(images, as_feature_file)) {
    together(session.world, [&] { require_one_width(images, 0); });
    return;
  }
  size_t bytes = 0;
  for (const auto& [name, array] : weights_.tensors) bytes += name.starts_with("encoder.") ? array.bytes.size() : 0;
  // They are copied to be folded, and again to the device.
  session.require_memory(2 * bytes, [](size_t /*available*/) { return "The weights alone do not fit."; });
  together(session.world, [&] {
    std::vector<DatasetPtr> pictures = images;
    std::erase_if(pictures, as_feature_file);
    fit_to_images(weights_, settings, pictures, session.observer);
    const Model model(weights_.model);
    const int ranks = session.world.ranks().count;
    rows_per_rank_ = ceil_div(settings.integer("batch", model.rows_at_once(64) * ranks), ranks);
    const Head layers = head ? *head : chosen_head(model, settings);
    encoder_ = std::make_shared<FrozenEncoder>(*session.backend, session.precision, model, layers, weights_.tensors,
                                               head ? Tokens::pooled : chosen_tokens(model, settings));
    files_have_head_ = settings.given("features");
    require_one_width(images, files_have_head_ ? shape().back() : model.feature_width());

    if (!settings.knows("no-store") || settings.flag("no-store")) return;
    if (StoreFolder folder(session.observer); folder.is_on()) {
      store_ = std::make_shared<FeatureStore>(std::move(folder), trunk_key(session, weights_), model.feature_width());
    }
  });
  weights_.tensors.clear();
}

FeatureExtractor Embedder::extractor(const DatasetPtr& data, std::shared_ptr<Program> earlier) const {
  return {session_, encoder_, model().centre_view(), data, rows_per_rank_, true, std::move(earlier)};
}

FeatureExtractor Embedder::extractor(const DatasetPtr& data, const ViewRecipe& view) const {
  return {session_, encoder_, view, data, rows_per_rank_, true};
}

Features Embedder::features_between(const DatasetPtr& data, int64_t first, int64_t end, int64_t unreadable) const {
  Communicator& world = session_.world;
  const auto [own_first, own_end] = share_of(first, end, world.ranks());
  if (const FeatureFile* file = as_feature_file(data)) {
    Features rows;
    together(world, [&] { rows = file->features(own_first, own_end, world.local_ranks().count); });
    if (encoder_ && !files_have_head_) return after_trunk(std::move(rows));
    return rows;
  }

  Features features = store_ ? store_->find(*data, own_first, own_end) : Features{.width = model().feature_width()};
  std::vector<int64_t> missing;
  for (int64_t index = own_first; index < own_end; ++index) {
    if (!std::ranges::binary_search(features.indices, index)) missing.push_back(index);
  }
  missing = gather(world, missing);
  if (const int64_t stored = end - first - std::ssize(missing); stored > 0) {
    session_.observer.note(fmt::format("store   has the features of {} of {} image(s)", stored, end - first));
  }
  const OtherImages others{data->size() - std::ssize(missing), data->size() - end, unreadable};
  if (!missing.empty()) features.merge(through_trunk(data, missing, others));
  return after_trunk(std::move(features));
}

Features Embedder::features_of(const std::vector<DatasetPtr>& sets) const {
  if (std::ranges::none_of(sets, as_feature_file)) return features_of(concatenate(sets));
  Features all;
  for (int64_t first = 0; const DatasetPtr& set : sets) {
    Features more = features_of(set);
    for (int64_t& index : more.indices) index += first;
    first += set->size();
    all.width = more.width;
    all.merge(std::move(more));
  }
  return all;
}

void Embedder::for_pieces(const DatasetPtr& data, const std::function<void(Features)>& take) const {
  const int64_t width = encoder_ ? std::max(shape().back(), model().feature_width()) : as_feature_file(data)->width();
  const int64_t images = ceil_div(int64_t{1} << 25, width);
  for (int64_t first = 0, readable = 0; first < data->size(); first += images) {
    const int64_t end = std::min(first + images, data->size());
    Features piece = gather_features(session_.world, features_between(data, first, end, first - readable));
    readable += piece.rows();
    take(std::move(piece));
  }
}

Features Embedder::features_on_first_rank(const std::vector<DatasetPtr>& sets) const {
  Communicator& world = session_.world;
  if (world.ranks().count == 1) return features_of(sets);
  Features all;
  for (int64_t before = 0; const DatasetPtr& set : sets) {
    for_pieces(set, [&](Features some) {
      for (int64_t& index : some.indices) index += before;
      all.width = some.width;
      if (world.ranks().rank == 0) all.append(some);
    });
    before += set->size();
  }
  return all;
}

Features Embedder::through_trunk(const DatasetPtr& data, const std::vector<int64_t>& indices,
                                 OtherImages others) const {
  const auto trunk = std::make_shared<FrozenEncoder>(encoder_->without_head());
  Features all{.width = model().feature_width()};
  all.values.reserve((std::ssize(indices) / session_.world.ranks().count + rows_per_rank_) * all.width);
  const auto embed = [&](const DatasetPtr& images, const FeatureStore::Keep& keep) {
    FeatureExtractor extractor(session_, trunk, model().centre_view(), images, rows_per_rank_, true, {}, others);
    extractor.run([&](const Features& batch) {
      if (keep) keep(batch);
      all.append(batch);
    });
  };
  const DatasetPtr images = subset(data, indices);
  store_ ? store_->record(images, embed) : embed(images, {});
  for (int64_t& index : all.indices) index = indices[index];
  return all;
}

Features Embedder::after_trunk(Features rows) const {
  if (!encoder_->has_head()) return rows;
  Features outputs{shape().back(), {}, rows.indices};
  for_outputs(
      session_, rows, [&](const Tensor& trunk) { return encoder_->after_trunk(trunk); }, {},
      [&](int64_t /*row*/, std::span<float> row) { std::ranges::copy(row, std::back_inserter(outputs.values)); });
  return outputs;
}

}  // namespace tacit
