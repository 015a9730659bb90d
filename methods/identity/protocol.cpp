#include "methods/identity/protocol.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "data/sources/identities.h"
#include "data/sources/reid.h"
#include "engine/error.h"
#include "evaluate/retrieval.h"
#include "evaluate/verification.h"

namespace tacit {

SettingSpecs identity_protocol_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"query", path, scoring, "Images to search --val for; default: its query split, or each image among the others"},
      {"pairs", path, scoring, "An LFW-style list of pairs of --val's images, to score verification on"},
      {"mirror", flag, scoring, "Score the mean of each image's embedding and its mirror image's"}};
}

DatasetPtr open_held_out(Settings& settings, const std::string& name, std::vector<std::string>& notes) {
  const std::filesystem::path path = settings.path(name);
  if (std::error_code absent; !std::filesystem::exists(path, absent)) {
    throw InputError(
        fmt::format("{} names {}, which does not exist. Check the path.", settings.origin(name), path.string()));
  }
  const Splits opened = open_dataset(path, {}, data_options(settings));
  notes.insert(notes.end(), opened.notes.begin(), opened.notes.end());
  return opened.val ? opened.val : opened.train;
}

IdentityProtocol::IdentityProtocol(Settings& settings, const DatasetPtr& val, std::vector<std::string>& notes)
    : gallery_(by_identity(val, {"--val"}, notes)), mirror_(settings.flag("mirror")) {
  if (settings.given("pairs")) pairs_ = read_verification_pairs(settings.path("pairs"), *gallery_);
  const DatasetPtr named = settings.given("query") ? open_held_out(settings, "query", notes) : nullptr;
  const DatasetPtr own = queries_of(named ? *named : *val);
  if (!named && !own) return;

  queries_ = by_identity(own ? own : named, {"--query"}, notes);
  const std::set<std::string_view> known(gallery_->classes().begin(), gallery_->classes().end());
  if (std::ranges::none_of(queries_->classes(), [&](const std::string& name) { return known.contains(name); })) {
    throw InputError(fmt::format(R"(--query has identities such as "{}", and --val others, such as "{}". Give them )"
                                 "the same names.",
                                 queries_->classes().front(), gallery_->classes().front()));
  }
}

std::string IdentityProtocol::description() const {
  return fmt::format("{} identities in {} images{}{}{}", gallery_->classes().size(), gallery_->size(),
                     queries_ ? fmt::format(", {} queries", queries_->size()) : "",
                     pairs_.empty() ? "" : fmt::format(", {} pairs", pairs_.size()), mirror_ ? ", mirrored too" : "");
}

Scores IdentityProtocol::score(const Session& session, const ViewRecipe& view, const Embed& embed) const {
  const auto embeddings_of = [&](const DatasetPtr& images) {
    Features features = embed(images, view);
    if (mirror_) {
      ViewRecipe mirrored = view;
      mirrored.flip_probability = 1;
      const Features others = embed(images, mirrored);
      if (others.indices != features.indices) throw std::runtime_error("the images changed while they were scored");
      std::ranges::transform(features.values, others.values, features.values.begin(), std::plus());
    }
    return gather_features(session.world, features);
  };
  const Features gallery = embeddings_of(gallery_);
  const Features queries = queries_ ? embeddings_of(queries_) : Features();
  const IdentifiedFeatures searched{*gallery_, gallery};
  Scores scores = retrieval_scores(session, queries_ ? IdentifiedFeatures{*queries_, queries} : searched, searched);
  if (!pairs_.empty()) std::ranges::move(verification_scores(gallery, pairs_), std::back_inserter(scores));
  return scores;
}

}  // namespace tacit
