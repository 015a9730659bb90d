// Retrieval: how early a gallery, ranked by cosine, shows each query's identity.
#pragma once

#include "evaluate/features.h"

namespace tacit {

// All ranks' features of a data set whose classes are identities.
struct IdentifiedFeatures {
  const Dataset& images;
  const Features& features;
};

// "rank1", "rank5", "rank10" and "map". A query ignores its own file, and images that share both its identity and its
// camera. One with no other match is left out, with a note. A stranger as near as a match ranks before it.
// The ranks share the queries, and no matrix of queries by gallery is held.
Scores retrieval_scores(const Session& session, const IdentifiedFeatures& queries, const IdentifiedFeatures& gallery);

}  // namespace tacit
