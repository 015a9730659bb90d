#include "train/evaluate/embedder.h"

#include <fmt/core.h>

#include <optional>

#include "dist/together.h"
#include "models/heads.h"
#include "train/recipes/identity.h"
#include "train/storage/csv.h"
#include "train/storage/npy.h"

namespace tacit {
namespace {

constexpr std::string_view paths_header = "row,path\n";

// The names of a head's tensors say which it is, and its last layer how wide.
Head head_in(const Checkpoint& weights) {
  if (weights.method == "identity") return identity_head(weights.settings);
  const NamedArrays& tensors = weights.tensors;
  using Layers = Tensor (*)(const Scope&, const Tensor&, int64_t);
  using Known = std::pair<const char*, Layers>;
  for (const auto& [last, layers] : {Known{"encoder.fc.weight", linear_head}, Known{"encoder.fc.2.weight", mlp_head},
                                     Known{"encoder.fc.fc3.weight", projection_head}}) {
    if (!tensors.contains(last) || tensors.at(last).shape.size() != 2 || tensors.at(last).count() == 0) continue;
    return [head = layers, width = tensors.at(last).shape[0]](const Scope& s, const Tensor& pooled) {
      return head(s / "fc", pooled, width);
    };
  }
  throw InputError("--features head needs a MoCo, PAWS or identity head, and --load has none. Leave out --features.");
}

}  // namespace

SettingSpecs embedder_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  SettingSpecs specs = load_settings();
  specs.push_back({.name = "features",
                   .type = text,
                   .role = launch,
                   .help = "The trunk's pooled features (the default), or the projection head's outputs",
                   .choices = {"trunk", "head"}});
  specs.push_back({"batch", integer, launch, "Images at a time (64 for each rank)", 1});
  return specs;
}

Embedder::Embedder(const Session& session, Settings& settings)
    : Embedder(session, settings,
               load_weights_on_all_ranks(settings.path("load"), "--load", session.world, session.observer)) {}

Embedder::Embedder(const Session& session, Settings& settings, Checkpoint weights, Head head)
    : session_(session), weights_(std::move(weights)) {
  const int ranks = session.world.ranks().count;
  rows_per_rank_ = ceil_div(settings.integer("batch", int64_t{64} * ranks), ranks);
  override_input(weights_.settings, settings);
  size_t bytes = 0;
  for (const auto& [name, array] : weights_.tensors) bytes += name.starts_with("encoder.") ? array.bytes.size() : 0;
  // They are copied to be folded, and again to the device.
  session.require_memory(2 * bytes, [](size_t /*available*/) { return "The weights alone do not fit."; });
  together(session.world, [&] {
    if (!head && settings.text("features", "trunk") == "head") head = head_in(weights_);
    encoder_ = std::make_shared<FrozenEncoder>(*session.backend, session.precision,
                                               Model::recorded_in(weights_.settings), head, weights_.tensors);
  });
  weights_.tensors.clear();
}

FeatureExtractor Embedder::extractor(const std::shared_ptr<const Dataset>& data) const {
  return extractor(data, model().centre_view());
}

FeatureExtractor Embedder::extractor(const std::shared_ptr<const Dataset>& data, const ViewRecipe& view) const {
  return {session_, encoder_, view, data, rows_per_rank_, true};
}

std::vector<Output> embedding_files(const std::filesystem::path& npy) {
  return {{npy, NpyWriter::wrote}, {paths_beside(npy), file_starts_with(std::string(paths_header))}};
}

Embeddings write_embeddings(const Embedder& embedder, const Splits& data, std::optional<Outputs>& out) {
  Communicator& world = embedder.session().world;
  std::optional<NpyWriter> matrix;
  if (out) {
    matrix.emplace((*out)[0]);
    (*out)[1].write(paths_header);
  }
  Embeddings written;
  for (const auto& split : data.sets()) {
    written.unreadable += split->size();
    embedder.extractor(split).run([&](const Features& mine) {
      const Features batch = gather_features(world, mine);
      std::string lines;
      for (const int64_t index : batch.indices) {
        lines += fmt::format("{},{}\n", written.rows++, csv_path(split->name(index)));
      }
      written.width = batch.width;
      if (matrix) matrix->write(batch.values);
      if (out) (*out)[1].write(lines);
    });
  }
  written.unreadable -= written.rows;
  if (matrix) matrix->finish(written.width);
  if (out) out->commit();
  return written;
}

}  // namespace tacit
