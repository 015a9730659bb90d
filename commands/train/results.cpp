#include "commands/train/results.h"

#include <fmt/core.h>

#include <algorithm>

#include "dist/together.h"
#include "evaluate/embedding_files.h"

namespace tacit {
namespace {

constexpr int64_t fewest_scored = 500, most_shown = 10000;
constexpr double seconds_of_grace = 10;  // Past the budget, to finish a set and not leave a part of it.

int64_t images_in(double seconds, double seconds_per_image) {
  return static_cast<int64_t>(std::min(std::max(seconds, seconds_of_grace) / seconds_per_image, 1e15));
}

// The images among a pool's first `count` that are in its set, in that set's order, with what the store has of them.
PartlyEmbedded part_of(const DatasetPtr& set, const Pool& pool, const PoolFeatures& store, int64_t count) {
  std::vector<int64_t> positions = indices_between(0, std::min(count, pool.images->size()));
  std::erase_if(positions, [&](int64_t position) { return pool.source[position] < 0; });
  std::ranges::sort(positions, {}, [&](int64_t position) { return pool.source[position]; });

  const Features held = store.first(count);
  PartlyEmbedded part{.known = {.width = held.width}};
  std::vector<int64_t> sources;
  for (const int64_t position : positions) {
    const auto index = std::ssize(sources);
    sources.push_back(pool.source[position]);
    if (position >= store.tried()) part.missing.push_back(index);
    const auto found = std::ranges::lower_bound(held.indices, position);
    if (held.values.empty() || found == held.indices.end() || *found != position) continue;
    const std::span<const float> row = held.row(found - held.indices.begin());
    part.known.append({held.width, {row.begin(), row.end()}, {index}});
  }
  part.images = subset(set, sources);
  return part;
}

}  // namespace

Validation::Validation(Ladder& ladder, const Candidate& candidate, double seconds)
    : ladder_(ladder), candidate_(candidate) {
  const Network& network = *candidate.network;
  if (ladder.val()) {
    pool_.emplace(ladder.val(), ladder.seed);
    store_.emplace(fmt::format("{}-val-{:016x}", network.name, ladder.val()->digest()), network.embedder, pool_->images,
                   ladder.memos);
    const int64_t affordable = std::max(fewest_scored, images_in(seconds, network.store.seconds_per_image()));
    store_->extend(affordable);
  }
}

Scores Validation::scores(int64_t count) const {
  if (ladder_.flags.flag("no-score")) return {};
  if (!candidate_.fit) return scores_by_votes(count);
  if (!store_ || !has_labels(ladder_.val())) return {};
  const std::vector<Prediction> guesses = gather(ladder_.world, predictions_of(store_->first(count)));
  return accuracy_of(guesses, ladder_.recipe.classes, *pool_->images).scores();
}

std::vector<Prediction> Validation::predictions_of(const Features& features) const {
  std::vector<Prediction> predictions;
  if (!candidate_.fit || features.values.empty()) return predictions;
  const Matrix logits = candidate_.fit->head()({features.width, features.values});
  for (int64_t row = 0; row < logits.rows; ++row) {
    predictions.push_back(likeliest_by_logits(features.indices[row], logits[row]));
  }
  return predictions;
}

// As `knn_scores` does, on the images that have been embedded.
Scores Validation::scores_by_votes(int64_t count) const {
  const Splits scorable = scorable_part(ladder_.data);
  if (!scorable.train) return {};
  const bool val_votes = scorable.train != ladder_.data.train, val_is_asked = val_votes || has_labels(scorable.val);
  const PoolFeatures& of_voters = val_votes ? *store_ : candidate_.network->store;
  const PoolFeatures& of_asked = val_is_asked ? *store_ : of_voters;
  const DatasetPtr voters = subset((val_votes ? *pool_ : ladder_.pool).images, indices_between(0, of_voters.tried()));
  const DatasetPtr asked = val_is_asked ? pool_->images : voters;
  std::vector<Prediction> guesses;
  if (ladder_.world.ranks().rank == 0) {
    Voting voting = &of_asked == &of_voters ? voting_among(*voters) : default_voting({voters, asked});
    voting.leave_one_out = &of_asked == &of_voters;
    const Voters bank(ladder_.alone(), of_voters.first(of_voters.tried()), *voters);
    guesses = vote(ladder_.alone(), of_asked.first(voting.leave_one_out ? most_shown : count), bank, voting);
  }
  return accuracy_of(gather(ladder_.world, guesses), voters->classes(), *asked).scores("knn_");
}

// Beside a classifier, the rest of the images are worth the time only if all of them fit.
void Validation::write_embeddings(const std::filesystem::path& npy) const {
  const Network& network = *candidate_.network;
  const Splits& data = ladder_.data;
  const bool same_val = data.val && data.val == ladder_.val();
  const int64_t val_size = data.val ? data.val->size() : 0, val_held = same_val ? count() : 0;
  const int64_t rest = ladder_.pool.images->size() - network.store.tried() + val_size - val_held;
  const auto affordable = static_cast<int64_t>(ladder_.memos.decide(
      "more-embeddings", static_cast<double>(images_in(ladder_.seconds_left(), network.store.seconds_per_image()))));
  const bool all = rest <= affordable;

  const int64_t more = all ? rest : candidate_.fit && ladder_.has_unlabelled() ? 0 : affordable;
  std::vector sets{part_of(data.train, ladder_.pool, network.store, network.store.tried() + more)};
  if (same_val) {
    sets.push_back(part_of(data.val, *pool_, *store_, all ? val_size : val_held));
  } else if (data.val && all) {
    sets.push_back({data.val, indices_between(0, val_size)});
  }
  std::optional<Outputs> files;
  together(ladder_.world, [&] {
    if (ladder_.world.ranks().rank == 0) files.emplace("--logdir", embedding_files(npy));
  });
  const WrittenEmbeddings written = tacit::write_embeddings(network.embedder, sets, files);
  tell_embeddings(ladder_.observer, written, npy);
  if (all) return;
  ladder_.observer.note(fmt::format(
      "they are a sample of the {} images, as the rest would take about {} more; `tacit embed --load {}` does all",
      data.train->size() + val_size,
      duration_in_words(static_cast<double>(rest - more) * network.store.seconds_per_image()), ladder_.path.string()));
}

ReportRequest Validation::report_request() const {
  const auto seen = [&](const Pool& pool, const PoolFeatures& store) {
    const Features features = store.first(most_shown);
    return Seen{pool.images, features, predictions_of(features)};
  };
  ReportRequest request{
      .run = ladder_.path, .data = ladder_.data, .pool = seen(ladder_.pool, candidate_.network->store)};
  if (store_) request.val = seen(*pool_, *store_);
  return request;
}

}  // namespace tacit
