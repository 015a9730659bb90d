// A run of `tacit train` from pretrained weights. It tries rungs in turn, and its model is always the best so far.
#pragma once

#include "methods/ladder/fit.h"
#include "methods/ladder/pool.h"
#include "methods/ladder/pool_features.h"
#include "methods/method.h"
#include "methods/planning.h"
#include "run/ladder_record.h"
#include "run/run_folder.h"
#include "weights/start.h"

namespace tacit {

// A trunk, and its features of the ladder's pool.
struct Network {
  // `source` has its tensors on all ranks.
  Network(std::string name, const Session& session, const Checkpoint& source, const Pool& pool, Memos& memos);

  std::string name;
  Checkpoint weights;  // Without heads.
  Embedder embedder;
  PoolFeatures store;
};

struct Candidate {
  std::shared_ptr<Network> network;
  std::optional<Fit> fit;  // Where there are labels to learn from.
  Outcomes outcomes;
};

// Thrown on all ranks, out of a rung whose training has been stopped and saved.
struct RungStopped {
  TrainingResult result;
};

// All ranks make the same calls.
class Ladder {
 public:
  // `flags` have --init and --logdir. It begins the run folder, or takes up the same run in it. Throws InputError.
  Ladder(Settings& flags, const Splits& data, double seconds, Watchdog& world, Observer& observer);

  bool has_classes() const { return !recipe.classes.empty(); }
  int64_t classes() const { return std::ssize(recipe.classes); }
  // Whether the sample has enough images without a label to learn from.
  bool has_unlabelled() const { return sample >= pool.labelled + 2 * classes(); }
  // The images that the result is scored on, which no choice depends on. Null if there are none.
  const DatasetPtr& val() const { return recipe.data.val; }
  const LadderRecord& record() const { return record_; }
  double seconds_left() const { return budget.seconds - memos.seconds(); }
  // For work on features, which rank 0 does alone.
  const Session& alone();

  // The weights that it starts from, at the size at which `images` fit this share of the budget.
  std::shared_ptr<Network> starting_network(int64_t images, double share);
  // Of the pool's first `sample` images. Only rank 0 has them.
  Matrix features_of(const Network& network) const;
  // Of the labels among those.
  Folds folds() const;

  // Records the rung. If it is taken, the candidate becomes the run's model.
  void offer(Rung rung, Candidate candidate);
  // Prints the ladder.
  void end(const std::string& reason);
  void log(const Scores& scores) const;

  Settings& flags;
  Watchdog& world;
  Observer& observer;
  const uint64_t seed;
  const std::filesystem::path path;
  const Splits data;
  const Method method;
  const Recipe recipe;  // It has the images and the classes alone.
  const Session session;
  const Planning::Budget budget;
  const Pool pool;
  Memos memos;
  int64_t sample = 0;             // How many of the pool's images the rungs are fitted to.
  double seconds_for_a_head = 0;  // What it took to fit one by propagation.
  Candidate best;

 private:
  // Empty if the folder holds this run.
  std::string difference_from_earlier() const;
  void require_same_run() const;
  void publish(bool finished) const;

  StartingWeights start_;
  LadderRecord record_, earlier_;
  std::optional<RunFolder> folder_;  // On rank 0.
  SingleProcess single_;
  Observer quiet_;
  std::optional<Session> alone_;
};

}  // namespace tacit
