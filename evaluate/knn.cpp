#include "evaluate/knn.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "dist/together.h"
#include "evaluate/search.h"
#include "evaluate/soft_vote.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

constexpr int64_t most_training_queries = 10000, long_wait_images = 100000;
constexpr int64_t voters_of_a_large_set = 10000;

// Each rank searches its own rows, whose images are `indices`, and all merge the lists.
std::vector<std::vector<Neighbour>> search_all_ranks(const Session& session, const Features& queries,
                                                     const DeviceRows& bank, const std::vector<int64_t>& indices,
                                                     int64_t k, std::string_view work = finding_neighbours) {
  const int64_t listed = std::clamp<int64_t>(std::ranges::max(gather(session.world, std::vector{bank.rows()})), 1, k);
  const DeviceRows asked(session, queries);
  Search search(session, asked, bank, listed);
  std::vector<std::vector<Neighbour>> result(queries.rows());
  WorkMeter meter(session.observer, work, queries.rows());
  for (int64_t first = 0; first < queries.rows();) {
    const Search::Lists lists = search.run(first);
    std::vector<Neighbour> mine(lists.queries * listed);
    for (size_t i = 0; i < mine.size(); ++i)
      mine[i] = {lists.cosines[i], lists.rows[i] < 0 ? -1 : indices[lists.rows[i]]};
    const std::vector<Neighbour> all = gather(session.world, mine);
    for (int64_t list = 0; list < std::ssize(all) / listed; ++list) {
      std::vector<Neighbour>& nearest = result[first + list % lists.queries];
      const auto begin = all.begin() + list * listed;
      const auto added =
          nearest.insert(nearest.end(), begin, std::ranges::find(begin, begin + listed, -1, &Neighbour::index));
      std::ranges::inplace_merge(nearest, added, nearer);
      nearest.resize(std::min(k, std::ssize(nearest)));
    }
    first += lists.queries;
    if (!work.empty()) meter.advance(lists.queries);
  }
  return result;
}

std::set<std::string> classes_with_images(const Dataset& images) {
  const std::vector<int64_t> sizes = class_sizes(labels_of(images), images.classes().size());
  std::set<std::string> names;
  for (size_t c = 0; c < sizes.size(); ++c) {
    if (sizes[c] > 0) names.insert(images.classes()[c]);
  }
  return names;
}

// At most 1, and never 0 in double precision at the temperatures that are allowed.
double weight_of(const Neighbour& voter, double temperature) { return std::exp((voter.similarity - 1.) / temperature); }

Prediction by_shares(int64_t index, std::span<double> votes, const Voters& voters, const TakeChances& take) {
  std::ranges::transform(votes, voters.class_weights, votes.begin(), std::multiplies());
  const double total = std::accumulate(votes.begin(), votes.end(), 0.);
  for (double& share : votes) share /= total;
  if (take) take(votes);
  return likeliest(index, votes);
}

// Needs no list of neighbours: each rank adds up its own voters.
std::vector<Prediction> weighted_vote_of_all(const Session& session, const Features& queries, const Voters& voters,
                                             const Voting& voting, const TakeChances& take) {
  const int64_t classes = std::ssize(voters.classes);
  const std::vector<int64_t>& indices = voters.features.indices;
  std::vector<int32_t> labels(indices.size());
  std::ranges::transform(indices, labels.begin(), [&](int64_t index) { return voters.labels[index]; });
  const auto own_row = [&](int64_t query) {
    const auto found = std::ranges::equal_range(indices, queries.indices[query]);
    return voting.leave_one_out && !found.empty() ? found.begin() - indices.begin() : -1;
  };

  const DeviceRows asked(session, queries);
  SoftVote soft_vote(session, asked, voters.rows, std::move(labels), classes, voting.temperature);
  std::vector<Prediction> predictions;
  WorkMeter meter(session.observer, "voting on images", queries.rows());
  while (std::ssize(predictions) < queries.rows()) {
    std::vector<double> votes = soft_vote.run(std::ssize(predictions), own_row);
    session.world.start_sum(votes.data(), std::ssize(votes), DType::f64);
    session.world.wait();
    for (int64_t at = 0; at < std::ssize(votes); at += classes) {
      predictions.push_back(
          by_shares(queries.indices[predictions.size()], std::span(votes).subspan(at, classes), voters, take));
    }
    meter.advance(std::ssize(votes) / classes);
  }
  return predictions;
}

}  // namespace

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
                                                       const Features& bank, int64_t k, std::string_view work) {
  return search_all_ranks(session, queries, DeviceRows(session, bank), bank.indices, k, work);
}

// ImageNet's classes have from 732 to 1,300 images, and count as nearly even.
std::vector<double> class_weights(const std::vector<int>& labels, size_t classes) {
  const std::vector<int64_t> sizes = class_sizes(labels, classes);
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

Voters::Voters(const Session& session, Features features, std::vector<int> labels, std::vector<std::string> classes)
    : features(select_rows(std::move(features), [&](int64_t index) { return labels[index] >= 0; })),
      rows(session, this->features),
      labels(std::move(labels)),
      classes(std::move(classes)) {
  std::vector<int> voting;  // An image that could not be read has a label, and no features.
  voting.reserve(this->features.indices.size());
  for (const int64_t index : this->features.indices) voting.push_back(this->labels[index]);
  class_weights = tacit::class_weights(gather(session.world, voting), this->classes.size());
}

Voters::Voters(const Session& session, Features features, const Dataset& images)
    : Voters(session, std::move(features), labels_of(images), images.classes()) {}

std::vector<Prediction> vote(const Session& session, const Features& queries, const Voters& voters,
                             const Voting& voting, const TakeChances& take) {
  const int64_t k = std::min(voting.k, std::ssize(voters.labels));
  // Weights that are summed in fp32 could underflow and leave the top five unordered, so lists serve while they are
  // short.
  const bool needs_doubles = 2 / voting.temperature > 80 && k < voters_of_a_large_set;
  if (voting.weighted && k == std::ssize(voters.labels) && !needs_doubles)
    return weighted_vote_of_all(session, queries, voters, voting, take);

  auto nearest =
      search_all_ranks(session, queries, voters.rows, voters.features.indices, voting.leave_one_out ? k + 1 : k);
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
    predictions.push_back(by_shares(queries.indices[q], votes, voters, take));
  }
  return predictions;
}

Voting voting_among(const Dataset& images) {
  const std::vector<int64_t> sizes = class_sizes(labels_of(images), images.classes().size());
  const int64_t present = classes_present(sizes);
  const int64_t half_a_class = ceil_div(std::reduce(sizes.begin(), sizes.end()), 2 * std::max<int64_t>(present, 1));
  return {.k = std::min(Voting().k, half_a_class), .leave_one_out = true};
}

Accuracy leave_one_out_accuracy(const Session& session, const Voters& voters, const Dataset& images,
                                const Voting& voting) {
  const int64_t stride = ceil_div(images.size(), most_training_queries);
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < voters.features.rows(); ++row) {
    if (voters.features.indices[row] % stride == 0) rows.push_back(row);
  }
  const Features asked = gather_features(session.world, voters.features.at(rows));
  return accuracy_of(vote(session, asked, voters, voting), voters.classes, images);
}

bool can_score(const Splits& data) { return data.train && data.train->classes().size() > 1 && has_labels(data.train); }

Voting default_voting(const Splits& data) { return has_labels(data.val) ? Voting() : voting_among(*data.train); }

Accuracy knn_accuracy(const Session& session, const Splits& data, const FeaturesOf& features_of, const Voting& voting) {
  // The network has finished with the device's memory before the voters take it.
  const Features queries = voting.leave_one_out ? Features() : gather_features(session.world, features_of(data.val));
  const Voters voters(session, features_of(data.train), *data.train);
  if (voting.leave_one_out) return leave_one_out_accuracy(session, voters, *data.train, voting);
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

DatasetPtr voting_images(const Splits& data) { return scorable_part(data).train == data.val ? data.val : data.train; }

Scores knn_scores(const Session& session, const Splits& data, const Model& model, const Parameters& trunk,
                  int64_t batch) {
  const Splits scored = scorable_part(data);
  if (!scored.train) return {};
  if (scored.train->size() > long_wait_images) {
    session.observer.note(
        fmt::format("scoring the features of {} images; --no-score skips this", scored.train->size()));
  }
  const auto features_of = [&](const DatasetPtr& images) {
    return FeatureExtractor(session, model, trunk, images, batch / session.world.ranks().count).run();
  };
  return {{"knn_top1", knn_accuracy(session, scored, features_of, default_voting(scored)).all.top1()}};
}

}  // namespace tacit
