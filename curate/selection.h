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

struct SelectionRequest {
  DatasetPtr images;
  Features features;  // Of all that are readable.
  PixelFormat pixels;
  Chosen chosen;
  int64_t count;
  uint64_t seed;
};

struct SelectedImages {
  // `count` images, or all that are not chosen yet. Those that stand for most come first.
  std::vector<int64_t> indices;
  int64_t fillers = 0;  // So many at the end are copies or blanks, for want of other images.
};
// The session has one rank.
SelectedImages select_images(const Session& session, SelectionRequest request, int threads);

}  // namespace tacit
