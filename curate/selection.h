// Which images to label next: one from each cluster, as in TypiClust (Hacohen, Dekel and Weinshall, 2022). Once there
// are labels, the clusters form where those leave doubt, as in CLUE (Prabhu and others, 2021).
#pragma once

#include "evaluate/features.h"

namespace tacit {

// The images that were chosen before. Not all need have a label yet.
struct Chosen {
  Features features;
  std::vector<int> labels;  // By the features' indices.
  std::vector<std::string> classes;
};

// The indices of `count` images of the pool, or of all that are not chosen yet. Those that stand for most come first.
// The session has one rank.
std::vector<int64_t> select_images(const Session& session, Features pool, Chosen chosen, int64_t count, uint64_t seed,
                                   int threads);

}  // namespace tacit
