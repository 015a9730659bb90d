// Pairs of images for verification, as LFW's pairs.txt lists them.
#pragma once

#include "data/dataset.h"

namespace tacit {

struct VerificationPair {
  int64_t first, second;
  bool same;  // Whether they show one identity.
  int fold;
};

// A line is "name i j" or "name i other j", where a number is the one that an image's file name ends in, or else two
// paths and perhaps a 1 or 0. A first line "folds count" gives the folds, and the matching pairs in each; the default
// is ten. The matching pairs are dealt to the folds in runs, and so are the others.
// `images` has identities as its classes. Throws InputError with the file and line.
std::vector<VerificationPair> read_verification_pairs(const std::filesystem::path& path, const Dataset& images);

}  // namespace tacit
