// The sections of a report that show images.
#pragma once

#include "commands/report/tsne.h"

namespace tacit {

// A sample of readable images as a network sees them.
class Gallery {
 public:
  // `features` are those of `images`, at least two. The session has one rank.
  Gallery(const Session& session, DatasetPtr images, Features features);

  // A t-SNE map twice: as dots in their classes' colours, and as thumbnails.
  std::string map() const;
  // A few images, each beside those nearest to it.
  std::string neighbours() const;
  // A few images, each beside views that these recipes draw from it.
  std::string views(const std::vector<ViewRecipe>& recipes) const;

 private:
  // Points are rows of the features.
  int label(int64_t point) const { return images_->label(indices_[point]); }
  std::string class_of(int64_t point) const;
  std::string tooltip(int64_t point) const;
  std::string image(int64_t point, const ViewRecipe& view, int draw = 0, const std::string& style = "") const;
  std::string dots() const;
  std::string mosaic() const;
  std::vector<int64_t> examples(size_t count) const;

  DatasetPtr images_;
  ViewRecipe thumbnail_;
  std::vector<int64_t> indices_;                    // Each point's image.
  std::vector<std::vector<Neighbour>> neighbours_;  // Whose indices are points.
  std::vector<Place> places_;
};

}  // namespace tacit
