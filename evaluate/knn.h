// Nearest neighbours by the cosine of features, and their vote on an image's class.
#pragma once

#include "evaluate/accuracy.h"
#include "evaluate/device_rows.h"

namespace tacit {

struct Neighbour {
  float similarity;  // The cosine.
  int64_t index;     // In the bank's data set.
};

// A total order, so that the outcome does not depend on how a bank is spread over ranks.
inline bool nearer(const Neighbour& a, const Neighbour& b) {
  return a.similarity != b.similarity ? a.similarity > b.similarity : a.index < b.index;
}

std::vector<int> labels_of(const Dataset& images);
// How many of the labels each class has. -1 is none's.
std::vector<int64_t> class_sizes(const std::vector<int>& labels, size_t classes);
inline int64_t classes_present(const std::vector<int64_t>& sizes) {
  return std::ssize(sizes) - std::ranges::count(sizes, 0);
}

// The rows whose image is kept. In place, as a bank may be most of the machine's memory.
Features select_rows(Features features, const std::function<bool(int64_t index)>& keep);

inline constexpr std::string_view finding_neighbours = "finding the neighbours of images";

// For each query, the `k` most similar rows of all ranks' banks, nearest first. All ranks pass the same
// queries. It works in blocks, so memory does not grow with queries times bank rows. Its progress is shown as
// `work`, unless that is empty.
std::vector<std::vector<Neighbour>> nearest_neighbours(const Session& session, const Features& queries,
                                                       const Features& bank, int64_t k,
                                                       std::string_view work = finding_neighbours);

// Multiplies each class's votes, so that a class gains nothing by its size. All are 1 in a large and nearly even set,
// as in the published protocols.
std::vector<double> class_weights(const std::vector<int>& labels, size_t classes);

// A bank of labelled images, on the session's device. Rows without a label are dropped.
struct Voters {
  // All ranks call these together.
  Voters(const Session& session, Features features, std::vector<int> labels, std::vector<std::string> classes);
  Voters(const Session& session, Features features, const Dataset& images);
  Voters(Voters&&) = default;  // Never copied, as `rows` points into `features`.

  Features features;  // This rank's share.
  DeviceRows rows;
  std::vector<int> labels;  // Of all ranks' images, by index.
  std::vector<std::string> classes;
  std::vector<double> class_weights;
};

struct Voting {
  static constexpr int64_t everyone = INT64_MAX;  // As `k`, this makes PAWS's soft nearest neighbours.

  int64_t k = 200;
  double temperature = 0.1;  // A vote weighs exp(cosine / temperature). At least 0.005.
  bool weighted = true;      // Otherwise nearness counts for nothing, and a tie goes to the class of the nearer voter.
  bool leave_one_out = false;  // The queries are voters too, and none votes on itself.
};

// A class's chance is its share of the vote. All ranks pass the same queries, and get the same predictions.
std::vector<Prediction> vote(const Session& session, const Features& queries, const Voters& voters,
                             const Voting& voting, const TakeChances& take = {});

// For images that vote on each other: at most half a mean class votes. Left out of a vote of all, an image's own class
// would always be one short, and lose.
Voting voting_among(const Dataset& images);
// Of up to 10,000 of the voters' own `images`.
Accuracy leave_one_out_accuracy(const Session& session, const Voters& voters, const Dataset& images,
                                const Voting& voting);

// Gives this rank's share.
using FeaturesOf = std::function<Features(const DatasetPtr&)>;

bool can_score(const Splits& data);
// The training images vote on the validation images or, where none of those has a label, on each other.
Voting default_voting(const Splits& data);
Accuracy knn_accuracy(const Session& session, const Splits& data, const FeaturesOf& features_of, const Voting& voting);
// What a vote can score: the data, or its validation images alone if none of the training images is of their classes.
// Empty if there are not two classes.
Splits scorable_part(const Splits& data);
// The images whose labels vote: the training images, unless only the validation images can be scored.
DatasetPtr voting_images(const Splits& data);
// "knn_top1" of the trunk on the scorable part, with the default voting. `batch` is over all ranks.
Scores knn_scores(const Session& session, const Splits& data, const Model& model, const Parameters& trunk,
                  int64_t batch);

}  // namespace tacit
