// Training, in tacit's loop or in yours.
#pragma once

#include "tacit/method.h"

namespace tacit::v2 {

// The built-in ones, such as "moco".
TACIT_API std::vector<std::string> methods();

struct Result {
  int64_t step = 0;
  double loss = 0, images_per_s = 0;
  std::filesystem::path checkpoint;
  Metrics scores;       // Named as --json names them, such as "knn_top1" and "knn_top1_untrained".
  std::string verdict;  // As --json names it, such as "learning" or "worse". Empty if there is none.
  std::map<std::string, Metrics> by_class = {};  // For the scores that have a value for each class.
  std::string method = {};
  std::filesystem::path report = {}, embeddings = {};  // Of "auto", as are
  std::string start = {}, kept = {};                   // the weights that it began from, and the rung that it delivers.
};

// What the command of that name does: it leaves the same run folder, or resumes it. "auto" is `tacit train`.
TACIT_API Result train(const std::string& method, const Settings& settings, const Context& context = {});
// The same for a method of your own. The rate falls along a cosine from "lr", whose default suits the optimiser.
TACIT_API Result train(const Method& method, const Settings& settings, const Context& context = {});

// A method's network and optimiser, for a loop that chooses the batches and the rates.
class TACIT_API Trainer {
 public:
  // The method's views are not used. The settings are the model's and the device's, the method's parameters, the
  // optimiser's and the teacher's, "seed", "init" and "bn-groups".
  explicit Trainer(const Method& method, const Settings& settings = {}, const Context& context = {});
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  // Every batch, on every rank, has the shapes of the first. If a gradient is not finite, the weights stay.
  Metrics step(const Batch& batch, double rate);
  // `progress` is the share of your run that is done, from 0 to 1. The teacher's momentum and a weight decay that has a
  // final value follow it. Without it they keep their first values.
  Metrics step(const Batch& batch, double rate, double progress);
  // Rank 0 writes a checkpoint, for `Encoder`, "init" and --load. It replaces only a file that `save` wrote, and
  // throws InputError for any other.
  void save(const std::filesystem::path& file) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tacit::v2
