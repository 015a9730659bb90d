#include "train/step_runner.h"

#include <fmt/core.h>

#include <chrono>

#include "dist/together.h"
#include "engine/ops.h"

namespace tacit {
namespace {

// Activations grow with the batch, and the state does not.
std::string smaller_batch(int64_t batch, Ranks ranks, size_t state_bytes, size_t step_bytes, size_t available) {
  const double share =
      0.9 * (static_cast<double>(available) - static_cast<double>(state_bytes)) / static_cast<double>(step_bytes);
  const int64_t unit = 2 * int64_t{ranks.count};
  const int64_t fits = static_cast<int64_t>(share * static_cast<double>(batch)) / unit * unit;
  if (fits < unit) return "No batch fits: choose a smaller --arch, --width or --image-size.";
  return fmt::format("--batch {} would fit. To keep the batch, try --recompute or --accumulate.",
                     fits >= 8 * unit ? fits / (4 * unit) * (4 * unit) : fits);
}

}  // namespace

Tensor pack_metrics(const TracedStep& step, std::vector<std::string>& names) {
  auto metrics = step.metrics;
  metrics.emplace_back("weight_decay_term", step.update.weight_decay);
  if (step.update.loss_scale) metrics.emplace_back("loss_scale", step.update.loss_scale);

  Tensor packed = step.update.applied.reshaped({1});
  names.clear();
  for (const auto& [name, value] : metrics) {
    names.push_back(name);
    packed = concat(packed, stop_gradient(value).reshaped({1}), 0);
  }
  return sum_over_ranks(packed) / packed.graph().ranks().count;
}

StepRunner::StepRunner(const Session& session, const Recipe& recipe, Learner& learner, const State& state,
                       uint64_t seed, int64_t first_step, Backend* profiler) {
  // Saving and scoring each copy the state in main memory, and may do so at once.
  const bool on_host = !session.backend->asynchronous();
  const auto state_bytes = [&] { return state.bytes() + (on_host ? 2 * state.saved_bytes() : 0); };
  const auto bytes_left = [&] {
    const size_t free = session.spare_bytes();
    return free - std::min(free, state_bytes() + device_bytes(session));
  };
  const auto compile = [&](const std::vector<Stream>& streams, const std::vector<StreamCache>& caches) {
    inputs_.reset();
    Graph& graph = graph_.emplace(session.world.ranks(), session.saving);
    Tensor packed;
    together(session.world, [&] {
      inputs_.emplace(graph, session, streams, seed, StepInputs::Steps{first_step, recipe.schedule.total_steps()},
                      caches);
      const Tensor rate = inputs_->per_step([schedule = recipe.schedule](int64_t step) { return schedule.at(step); });
      packed = pack_metrics(learner.trace_step(*inputs_, rate), metric_names_);
    });
    program_.emplace(graph, std::vector{packed}, profiler ? *profiler : *session.backend, session.program);
    session.require_memory(state_bytes() + device_bytes(session), [&](size_t available) {
      return smaller_batch(recipe.batch(), graph.ranks(), state_bytes(), device_bytes(session), available);
    });
  };

  const auto open_caches = [&](size_t host_bytes, size_t device_bytes) {
    const size_t count = recipe.streams.size();
    std::vector<StreamCache> caches;
    caches.reserve(count);
    for (const Stream& stream : recipe.streams) {
      caches.push_back(stream.images ? open_stream_cache(session, *stream.images, stream.views, host_bytes / count,
                                                         device_bytes / count)
                                     : StreamCache());
    }
    return caches;
  };

  // The step comes first, on a GPU on noise: the images may have half of the memory that it leaves.
  if (!on_host && recipe.data.train) {
    std::vector<Stream> noise = recipe.streams;
    for (Stream& stream : noise) stream.images = nullptr;
    compile(noise, {});
    compile(recipe.streams, open_caches(session.loader.cache_bytes, bytes_left() / 2));
    return;
  }
  compile(recipe.streams, {});
  if (inputs_) inputs_->use_caches(open_caches(std::min(session.loader.cache_bytes, bytes_left() / 2), 0));
}

// A GPU also stages two steps' inputs. On a CPU, scoring runs beside the step's arena, with a block's input, its
// output and its shortcut.
size_t StepRunner::device_bytes(const Session& session) const {
  size_t inputs = 0, largest = 0;
  for (const Value& value : program_->trace().values) {
    const size_t bytes = value.count * size_of(value.dtype);
    if (value.kind == Value::Kind::input) inputs += bytes;
    if (value.kind == Value::Kind::computed) largest = std::max(largest, bytes);
  }
  return program_->bytes() + (session.backend->asynchronous() ? 2 * inputs : std::min(3 * largest, program_->bytes()));
}

double StepRunner::launch() {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<Feed> feeds = inputs_->next();
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
  program_->launch(feeds);
  return waited.count();
}

StepRunner::Outcome StepRunner::collect() {
  const std::vector<double> packed = program_->collect()[0].values<double>();
  Outcome outcome{.applied = packed[0] != 0};
  for (size_t i = 0; i < metric_names_.size(); ++i) outcome.metrics.emplace_back(metric_names_[i], packed[i + 1]);
  return outcome;
}

}  // namespace tacit
