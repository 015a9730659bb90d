// Verification: how well one threshold on the cosine tells pairs of one identity from pairs of two.
#pragma once

#include "data/sources/verification_pairs.h"
#include "evaluate/features.h"

namespace tacit {

// "verification": the mean accuracy over folds, each at the threshold that is best on the others. "tar_at_far_1e-N":
// the most matches accepted with no more than that share of false accepts, where there are pairs enough to tell.
// `features` are those of all ranks. A pair with an unreadable image is never accepted.
Scores verification_scores(const Features& features, const std::vector<VerificationPair>& pairs);

}  // namespace tacit
