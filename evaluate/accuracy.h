// The classes that a classifier gives images, and how often they are right.
#pragma once

#include <array>
#include <functional>

#include "data/dataset.h"
#include "engine/communicator.h"
#include "run/observer.h"

namespace tacit {

// One image's five likeliest classes, the likeliest first.
struct Prediction {
  int64_t index;                 // In its data set.
  std::array<int, 5> classes;    // Among the classifier's; -1 where there are no more.
  std::array<float, 5> chances;  // From 0 to 1.
};

// Is given every class's chance, for one image after another.
using TakeChances = std::function<void(std::span<const double> chances)>;

// Classes whose chance is not a number are left out. Of equal chances, the lower class comes first.
Prediction likeliest(int64_t index, std::span<const double> chances);

// Their softmax.
std::vector<double> chances_by_logits(std::span<const float> logits);
Prediction likeliest_by_logits(int64_t index, std::span<const float> logits);

// All ranks' predictions, in the data set's order.
std::vector<Prediction> gather_predictions(Communicator& world, const std::vector<Prediction>& mine);

struct Accuracy {
  struct Count {
    std::string name;  // Of the class.
    int64_t images = 0, in_top1 = 0, in_top5 = 0;

    // In percent.
    double top1() const;
    double top5() const;
  };

  Count all;
  std::vector<Count> by_class;  // Of the classes that have images.

  // "<prefix>top1", with a part for each class, and "<prefix>top5".
  Scores scores(const std::string& prefix = "") const;
};

// False for null.
bool has_labels(const DatasetPtr& data);
// The images that have a label: all of them, or `most` that are spread evenly.
DatasetPtr labelled_sample(const DatasetPtr& data, int64_t most = INT64_MAX);

// Over the images that have a label. The classifier's `classes` match those of `truth` by name, and an image of a
// class that it lacks counts as wrong.
Accuracy accuracy_of(const std::vector<Prediction>& predictions, const std::vector<std::string>& classes,
                     const Dataset& truth);

}  // namespace tacit
