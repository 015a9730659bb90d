#include "train/evaluate/knn.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "dist/together.h"
#include "train/evaluate/cosines.h"
#include "train/work_meter.h"

namespace tacit {
namespace {

constexpr int64_t most_training_queries = 10000, long_wait_images = 100000;
constexpr int64_t voters_of_a_large_set = 10000;

// Keeps the k nearest of the neighbours that it is offered. Most fail one comparison with `floor_`.
class Nearest {
 public:
  explicit Nearest(int64_t k) : k_(k) {}

  void offer(float similarity, int64_t index) {
    if (!(similarity >= floor_)) return;
    kept_.push_back({similarity, index});
    if (std::ssize(kept_) == 2 * k_) trim();
  }

  // Nearest first.
  std::vector<Neighbour> take() {
    trim();
    std::ranges::sort(kept_, nearer);
    return std::exchange(kept_, {});
  }

 private:
  // A total order, so that the outcome does not depend on how the bank is spread over ranks.
  static constexpr auto nearer = [](const Neighbour& a, const Neighbour& b) {
    return a.similarity != b.similarity ? a.similarity > b.similarity : a.index < b.index;
  };

  void trim() {
    if (std::ssize(kept_) <= k_) return;
    std::ranges::nth_element(kept_, kept_.begin() + k_ - 1, nearer);
    kept_.resize(k_);
    floor_ = kept_.back().similarity;
  }

  int64_t k_;
  float floor_ = -INFINITY;
  std::vector<Neighbour> kept_;
};

// Each query's nearest over all ranks.
std::vector<Nearest> merged(Communicator& world, std::vector<Nearest> mine) {
  struct Candidate {
    size_t query;
    Neighbour neighbour;
  };
  std::vector<Candidate> candidates;
  for (size_t q = 0; q < mine.size(); ++q) {
    for (const Neighbour& neighbour : mine[q].take()) candidates.push_back({q, neighbour});
  }
  for (const auto& [q, neighbour] : gather(world, candidates)) mine[q].offer(neighbour.similarity, neighbour.index);
  return mine;
}

std::vector<int> labels_of(const Dataset& images) {
  std::vector<int> labels(images.size());
  for (int64_t i = 0; i < images.size(); ++i) labels[i] = images.label(i);
  return labels;
}

std::vector<int64_t> class_sizes(const std::vector<int>& labels, size_t classes) {
  std::vector<int64_t> sizes(classes);
  for (const int label : labels) {
    if (label >= 0) ++sizes[label];
  }
  return sizes;
}

std::set<std::string> classes_with_images(const Dataset& images) {
  const std::vector<int64_t> sizes = class_sizes(labels_of(images), images.classes().size());
  std::set<std::string> names;
  for (size_t c = 0; c < sizes.size(); ++c) {
    if (sizes[c] > 0) names.insert(images.classes()[c]);
  }
  return names;
}

// ImageNet's classes have from 732 to 1,300 images, and count as nearly even.
std::vector<double> weights_of_classes(const std::vector<int64_t>& sizes) {
  int64_t smallest = INT64_MAX, largest = 0, total = 0;
  for (const int64_t size : sizes) {
    if (size > 0) smallest = std::min(smallest, size);
    largest = std::max(largest, size);
    total += size;
  }
  std::vector<double> weights(sizes.size(), 1);
  if (total >= voters_of_a_large_set && largest <= 2 * smallest) return weights;
  for (size_t c = 0; c < sizes.size(); ++c) {
    if (sizes[c] > 0) weights[c] = static_cast<double>(smallest) / static_cast<double>(sizes[c]);
  }
  return weights;
}

// At most 1, and never 0 in double precision at the temperatures that are allowed.
double weight_of(const Neighbour& voter, double temperature) { return std::exp((voter.similarity - 1.) / temperature); }

Prediction by_shares(int64_t index, std::span<double> votes, const Voters& voters) {
  std::ranges::transform(votes, voters.class_weights, votes.begin(), std::multiplies());
  const double total = std::accumulate(votes.begin(), votes.end(), 0.);
  for (double& share : votes) share /= total;
  return likeliest(index, votes);
}

// Needs no list of neighbours: each rank adds up its own voters.
std::vector<Prediction> weighted_vote_of_all(const Session& session, const Features& queries, const Voters& voters,
                                             const Voting& voting) {
  const int64_t classes = std::ssize(voters.classes);
  Cosines cosines(session, queries, voters.features);
  std::vector<Prediction> predictions;
  WorkMeter meter(session.observer, "voting on images", queries.rows());
  for (int64_t first = 0; first < queries.rows(); first += Cosines::query_block) {
    std::vector<double> votes(cosines.queries_from(first) * classes);
    cosines.visit(first, [&](int64_t q, const Neighbour& voter) {
      if (voting.leave_one_out && voter.index == queries.indices[first + q]) return;
      votes[q * classes + voters.labels[voter.index]] += weight_of(voter, voting.temperature);
    });
    session.world.start_sum(votes.data(), std::ssize(votes), DType::f64);
    session.world.wait();
    for (int64_t q = 0; q < cosines.queries_from(first); ++q) {
      predictions.push_back(
          by_shares(queries.indices[first + q], std::span(votes).subspan(q * classes, classes), voters));
    }
    meter.advance(Cosines::query_block);
  }
  return predictions;
}

}  // namespace

Features select_rows(Features features, const std::function<bool(int64_t index)>& keep) {
  int64_t kept = 0;
  for (int64_t row = 0; row < features.rows(); ++row) {
    if (!keep(features.indices[row])) continue;
    if (kept < row) std::copy_n(features.row(row).begin(), features.width, &features.values[kept * features.width]);
    features.indices[kept++] = features.indices[row];
  }
  features.indices.resize(kept);
  features.values.resize(kept * features.width);
  return features;
}

std::vector<std::vector<Neighbour>> nearest_neighbours(const Session& session, const Features& queries,
                                                       const Features& bank, int64_t k) {
  Cosines cosines(session, queries, bank);
  std::vector<std::vector<Neighbour>> result;
  WorkMeter meter(session.observer, "finding the neighbours of images", queries.rows());
  for (int64_t first = 0; first < queries.rows(); first += Cosines::query_block) {
    std::vector<Nearest> nearest(cosines.queries_from(first), Nearest(k));
    cosines.visit(first, [&](int64_t q, const Neighbour& other) { nearest[q].offer(other.similarity, other.index); });
    for (Nearest& query : merged(session.world, std::move(nearest))) result.push_back(query.take());
    meter.advance(Cosines::query_block);
  }
  return result;
}

Voters::Voters(Features features, std::vector<int> labels, std::vector<std::string> classes)
    : features(select_rows(std::move(features), [&](int64_t index) { return labels[index] >= 0; })),
      labels(std::move(labels)),
      classes(std::move(classes)),
      class_weights(weights_of_classes(class_sizes(this->labels, this->classes.size()))) {}

Voters::Voters(Features features, const Dataset& images)
    : Voters(std::move(features), labels_of(images), images.classes()) {}

std::vector<Prediction> vote(const Session& session, const Features& queries, const Voters& voters,
                             const Voting& voting) {
  const int64_t k = std::min(voting.k, std::ssize(voters.labels));
  if (voting.weighted && k == std::ssize(voters.labels)) return weighted_vote_of_all(session, queries, voters, voting);

  auto nearest = nearest_neighbours(session, queries, voters.features, voting.leave_one_out ? k + 1 : k);
  std::vector<Prediction> predictions;
  std::vector<double> votes(voters.classes.size());
  for (int64_t q = 0; q < queries.rows(); ++q) {
    std::vector<Neighbour>& near = nearest[q];
    std::erase_if(near, [&](const Neighbour& n) { return voting.leave_one_out && n.index == queries.indices[q]; });
    std::ranges::fill(votes, 0);
    for (int64_t place = 0; place < std::min(k, std::ssize(near)); ++place) {
      double& tally = votes[voters.labels[near[place].index]];
      // In a plain vote, a class's first voter brings a fraction more, which settles ties for the nearer.
      const double head_start = tally == 0 ? 1e-3 / static_cast<double>(place + 1) : 0;
      tally += voting.weighted ? weight_of(near[place], voting.temperature) : 1 + head_start;
    }
    predictions.push_back(by_shares(queries.indices[q], votes, voters));
  }
  return predictions;
}

Voting voting_among(const Dataset& images) {
  const std::vector<int64_t> sizes = class_sizes(labels_of(images), images.classes().size());
  const int64_t present = std::ssize(sizes) - std::ranges::count(sizes, 0);
  const int64_t half_a_class = ceil_div(std::reduce(sizes.begin(), sizes.end()), 2 * std::max<int64_t>(present, 1));
  return {.k = std::min(Voting().k, half_a_class), .leave_one_out = true};
}

Accuracy leave_one_out_accuracy(const Session& session, const Voters& voters, const Dataset& images,
                                const Voting& voting) {
  const int64_t stride = ceil_div(images.size(), most_training_queries);
  Features asked{.width = voters.features.width};
  for (int64_t row = 0; row < voters.features.rows(); ++row) {
    if (voters.features.indices[row] % stride != 0) continue;
    asked.indices.push_back(voters.features.indices[row]);
    std::ranges::copy(voters.features.row(row), std::back_inserter(asked.values));
  }
  return accuracy_of(vote(session, gather_features(session.world, asked), voters, voting), voters.classes, images);
}

bool can_score(const Splits& data) { return data.train && data.train->classes().size() > 1 && has_labels(data.train); }

Voting default_voting(const Splits& data) { return has_labels(data.val) ? Voting() : voting_among(*data.train); }

Accuracy knn_accuracy(const Session& session, const Splits& data, const FeaturesOf& features_of, const Voting& voting) {
  const Voters voters(features_of(data.train), *data.train);
  if (voting.leave_one_out) return leave_one_out_accuracy(session, voters, *data.train, voting);
  const Features queries = gather_features(session.world, features_of(data.val));
  return accuracy_of(vote(session, queries, voters, voting), voters.classes, *data.val);
}

Splits scorable_part(const Splits& data) {
  if (!has_labels(data.val)) return can_score(data) ? data : Splits();
  const std::set<std::string> asked = classes_with_images(*data.val), known = classes_with_images(*data.train);
  if (std::ranges::any_of(asked, [&](const std::string& name) { return known.contains(name); })) {
    return can_score(data) ? data : Splits();
  }
  return asked.size() > 1 ? Splits{data.val, nullptr, data.notes} : Splits();
}

Scores knn_scores(const Session& session, const Splits& data, const Model& model, const Parameters& trunk,
                  int64_t batch) {
  const Splits scored = scorable_part(data);
  if (!scored.train) return {};
  if (scored.train->size() > long_wait_images) {
    session.observer.note(
        fmt::format("scoring the features of {} images; --no-score skips this", scored.train->size()));
  }
  const auto features_of = [&](const std::shared_ptr<const Dataset>& images) {
    return FeatureExtractor(session, model, trunk, images, batch / session.world.ranks().count).run();
  };
  return {{"knn_top1", knn_accuracy(session, scored, features_of, default_voting(scored)).all.top1()}};
}

}  // namespace tacit
