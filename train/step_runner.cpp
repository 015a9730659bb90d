#include "train/step_runner.h"

#include <fmt/core.h>

#include <chrono>

#include "dist/together.h"
#include "engine/ops.h"
#include "weights/model.h"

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
                       uint64_t seed, int64_t first_step, Backend* profiler)
    : session_(session),
      recipe_(recipe),
      learner_(learner),
      state_(state),
      backend_(profiler ? *profiler : *session.backend),
      seed_(seed),
      step_(first_step) {
  // So that later phases are known to fit, and their kernels are chosen before the run records its choices.
  for (int phase = recipe.phase_at(step_) + 1; phase < recipe.phases(); ++phase) compile_on_noise(phase);
  compile_phase();
}

bool StepRunner::phase_is_over() const {
  const std::vector<double>& scales = recipe_.view_scales;
  return !scales.empty() && scales[recipe_.phase_at(step_)] != scales[phase_];
}

void StepRunner::begin_phase() {
  allocated_ = true;
  compile_phase();
}

std::vector<Stream> StepRunner::streams_in(int phase) const {
  std::vector<Stream> streams = recipe_.streams;
  if (recipe_.view_scales.empty()) return streams;
  const int patch = Model(recipe_.model).trunk.patch;
  for (Stream& stream : streams) {
    for (ViewRecipe& view : stream.views) view.size = scaled_size(view.size, recipe_.view_scales[phase], patch);
  }
  return streams;
}

void StepRunner::compile(const std::vector<Stream>& streams, const std::vector<StreamCache>& caches) {
  program_.reset();
  inputs_.reset();
  Graph& graph = graph_.emplace(session_.world.ranks(), session_.saving);
  Tensor packed;
  together(session_.world, [&] {
    StepInputs& inputs = inputs_.emplace(graph, session_, streams, seed_,
                                         StepInputs::Steps{step_, recipe_.schedule.total_steps()}, caches);
    const Tensor rate = inputs.per_step([schedule = recipe_.schedule](int64_t step) { return schedule.at(step); });
    packed = pack_metrics(learner_.trace_step(inputs, rate), metric_names_);
  });
  program_.emplace(graph, std::vector{packed}, backend_, session_.program);
  if (allocated_) return;
  session_.require_memory(state_bytes() + device_bytes(), [&](size_t available) {
    return smaller_batch(recipe_.batch(), graph.ranks(), state_bytes(), device_bytes(), available);
  });
}

void StepRunner::compile_on_noise(int phase) {
  std::vector<Stream> noise = streams_in(phase);
  for (Stream& stream : noise) stream.images = nullptr;
  compile(noise, {});
}

// The step comes first, on a GPU on noise: the images may have half of the memory that it leaves.
void StepRunner::compile_phase() {
  phase_ = recipe_.phase_at(step_);
  const std::vector<Stream> streams = streams_in(phase_);
  if (session_.backend->asynchronous() && recipe_.data.train) {
    compile_on_noise(phase_);
    return compile(streams, open_caches(streams));
  }
  compile(streams, {});
  if (inputs_) inputs_->use_caches(open_caches(streams));
}

std::vector<StreamCache> StepRunner::open_caches(const std::vector<Stream>& streams) const {
  const size_t free = session_.spare_bytes(), half = (free - std::min(free, state_bytes() + device_bytes())) / 2;
  const bool on_gpu = session_.backend->asynchronous();
  const size_t on_host = on_gpu ? session_.loader.cache_bytes : std::min(session_.loader.cache_bytes, half);
  std::vector<StreamCache> caches;
  caches.reserve(streams.size());
  for (const Stream& stream : streams) {
    caches.push_back(stream.images ? open_stream_cache(session_, *stream.images, stream.views, on_host / streams.size(),
                                                       on_gpu ? half / streams.size() : 0)
                                   : StreamCache());
  }
  return caches;
}

// Still to be taken. Saving and scoring each copy the state in main memory, and may do so at once.
size_t StepRunner::state_bytes() const {
  return (allocated_ ? 0 : state_.bytes()) + (session_.backend->asynchronous() ? 0 : 2 * state_.saved_bytes());
}

// A GPU also stages two steps' inputs. On a CPU, scoring runs beside the step's arena, with a block's input, its
// output and its shortcut.
size_t StepRunner::device_bytes() const {
  size_t inputs = 0, largest = 0;
  for (const Value& value : program_->trace().values) {
    const size_t bytes = value.count * size_of(value.dtype);
    if (value.kind == Value::Kind::input) inputs += bytes;
    if (value.kind == Value::Kind::computed) largest = std::max(largest, bytes);
  }
  return program_->bytes() + (session_.backend->asynchronous() ? 2 * inputs : std::min(3 * largest, program_->bytes()));
}

double StepRunner::launch() {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<Feed> feeds = inputs_->next();
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
  program_->launch(feeds);
  ++step_;
  return waited.count();
}

StepRunner::Outcome StepRunner::collect() {
  const std::vector<double> packed = program_->collect()[0].values<double>();
  Outcome outcome{.applied = packed[0] != 0};
  for (size_t i = 0; i < metric_names_.size(); ++i) outcome.metrics.emplace_back(metric_names_[i], packed[i + 1]);
  return outcome;
}

}  // namespace tacit
