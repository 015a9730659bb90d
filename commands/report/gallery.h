// The sections of a report that show images.
#pragma once

#include "commands/report/network.h"
#include "commands/report/tsne.h"

namespace tacit {

inline constexpr int64_t most_on_a_map = 1000;

// A sample of readable images as a network sees them.
class Gallery {
 public:
  // Of a fixed sample of the images that have features, of which there are at least two. `classes` are those of the
  // predictions. The session has one rank.
  Gallery(const Session& session, const Seen& seen, std::vector<std::string> classes, const PixelFormat& pixels);

  // A t-SNE map twice: as dots in the colours of their predicted classes, or else of their labels, and as thumbnails.
  std::string map() const;
  // A few images, each beside those nearest to it.
  std::string neighbours() const;
  // A few images, each beside views that these recipes draw from it.
  std::string views(const std::vector<ViewRecipe>& recipes) const;

 private:
  // Points are rows of the features.
  int label(int64_t point) const { return images_->label(indices_[point]); }
  int colour_class(int64_t point) const { return guesses_.empty() ? label(point) : guesses_[point]; }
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
  std::vector<std::string> classes_;  // That the colours stand for.
  std::vector<int> guesses_;          // Each point's predicted class, or -1. Empty without predictions.
};

// The images whose likeliest class has the lowest chance, with their names and their two likeliest classes.
// `advice` is a sentence on what to do with them.
std::string least_certain(const Seen& seen, const std::vector<std::string>& classes, const PixelFormat& pixels,
                          const std::string& advice);

// What the names of all the images with a prediction start with, up to and with the last of the `separators` in it.
std::string common_start(const Seen& seen, std::string_view separators);

}  // namespace tacit
