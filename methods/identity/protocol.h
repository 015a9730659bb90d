// How an embedding is scored on identities that it has not seen: by retrieval, or on a list of pairs.
#pragma once

#include "data/sources/verification_pairs.h"
#include "evaluate/features.h"

namespace tacit {

// --query, --pairs and --mirror.
SettingSpecs identity_protocol_settings();

class IdentityProtocol {
 public:
  // This rank's share of the images' embeddings in one view.
  using Embed = std::function<Features(const DatasetPtr&, const ViewRecipe&)>;

  // `val` is the gallery, or what the pairs name. Throws InputError.
  IdentityProtocol(Settings& settings, const DatasetPtr& val, std::vector<std::string>& notes);

  const DatasetPtr& gallery() const { return gallery_; }
  std::string description() const;
  // All ranks call it together.
  Scores score(const Session& session, const ViewRecipe& view, const Embed& embed) const;

 private:
  DatasetPtr gallery_, queries_;  // Without queries, each image of the gallery is one.
  std::vector<VerificationPair> pairs_;
  bool mirror_;
};

// Opens the images that a setting names by themselves, or their validation split. Throws InputError.
DatasetPtr open_held_out(Settings& settings, const std::string& name, std::vector<std::string>& notes);

}  // namespace tacit
