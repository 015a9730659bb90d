// Everything that a step reads from the host: streams of images, and numbers that depend on the step.
#pragma once

#include <deque>
#include <future>

#include "engine/schedule.h"
#include "run/view_source.h"
#include "train/stream_cache.h"

namespace tacit {

// Images that each step draws a batch from. A method may have several, such as unlabelled images and labelled ones.
struct Stream {
  DatasetPtr images;  // Null for --fake.
  std::vector<ViewRecipe> views;
  int64_t batch;    // Over all ranks.
  Sampler sampler;  // By default, a new permutation each epoch.
  // It has the first stream's images, batch and recipes, but for their size, and is to show the same views.
  bool repeats_first = false;
};

class StepInputs {
 public:
  struct Steps {
    int64_t first = 0, total = 1;  // Of this launch, and of the whole run.
  };

  // Adds the streams' inputs to `graph`. `caches` has one for each stream, or none.
  StepInputs(Graph& graph, const Session& session, const std::vector<Stream>& streams, uint64_t seed, Steps steps,
             const std::vector<StreamCache>& caches = {});
  StepInputs(const StepInputs&) = delete;
  StepInputs& operator=(const StepInputs&) = delete;

  // This rank's rows: [rows, height, width, bands] for each of the stream's views, as `Model::features` takes them.
  const std::vector<Tensor>& views(int stream = 0) const { return views_.at(stream); }
  // Their classes, as i32 [rows]. All are 0 for --fake.
  Tensor labels(int stream = 0);
  // Their rows of `table`, which has one for each of the stream's images and must outlive this. Zeros for --fake.
  Tensor rows_of(const Array& table, int stream = 0);
  // A tensor that `fill` writes on the host before each step. Steps count from 0.
  Tensor per_step(DType dtype, Shape shape, std::function<void(int64_t step, Array& values)> fill);
  // The same for one fp32 number.
  Tensor per_step(std::function<double(int64_t step)> value);
  // The same, by the run's progress.
  Tensor scheduled(const ValueSchedule& schedule);
  // A tensor for each array that `prepare` returns. The loader's threads call it at once, for the coming steps.
  // At most once for a graph.
  std::map<std::string, Tensor> prepared(std::function<NamedArrays(int64_t step)> prepare);

  // For a frozen network that the step reads, and no checkpoint holds.
  Backend& backend() const { return backend_; }

  // Before the first step, on a CPU.
  void use_caches(const std::vector<StreamCache>& caches) {
    for (size_t i = 0; i < caches.size(); ++i) sources_[i].use_cache(caches[i].images);
  }
  bool resident() const { return !sources_.empty() && sources_.front().resident(); }
  // Waits for the next step's images. The feeds last until the next call.
  std::vector<Feed> next();

 private:
  struct Computed {
    Array values;
    std::function<void(int64_t, Array&)> fill;
  };

  void prepare_ahead();

  Graph& graph_;
  Backend& backend_;
  int64_t step_, total_steps_;
  int threads_;
  std::deque<ViewSource> sources_;
  std::vector<DatasetPtr> images_;
  std::vector<std::vector<Tensor>> views_;
  std::vector<Computed> computed_;
  std::function<NamedArrays(int64_t)> prepare_;
  std::deque<std::shared_future<NamedArrays>> prepared_;  // From the next step on.
};

}  // namespace tacit
