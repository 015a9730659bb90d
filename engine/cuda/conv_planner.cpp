#include "engine/cuda/conv_planner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "engine/error.h"

namespace tacit::cuda {
namespace {

constexpr size_t most_timed = 8;
constexpr int timed_runs = 4;

// Scratch adds to the step's peak memory, so an engine that wants more than this comes last.
size_t workspace_allowance(const ConvProblem& problem) {
  return (size_t{256} << 20) + problem.x_bytes() + problem.w_bytes() + problem.y_bytes();
}

Owned<cudnnHandle_t, cudnnDestroy> open_cudnn(const Stream& stream) {
  cudnnHandle_t handle = nullptr;
  if (const cudnnStatus_t status = cudnnCreate(&handle); status != CUDNN_STATUS_SUCCESS) {
    throw InputError(fmt::format(
        "--device cuda: cuDNN {} could not start ({}). Install cuDNN 9 for CUDA {}, with all its libraries in one "
        "folder, and check in nvidia-smi that the GPU has memory free.",
        cudnnGetVersion(), cudnnGetErrorString(status), CUDART_VERSION / 1000));
  }
  Owned<cudnnHandle_t, cudnnDestroy> owned(handle);
  check(cudnnSetStream(handle, stream.get()), "setting its stream");
  return owned;
}

// Where a plan's tensors lie in memory of their own.
struct TrialLayout {
  TrialLayout(const ConvProblem& problem, const ConvPlan& plan)
      : x(pieces.add(problem.x_bytes())),
        w(pieces.add(problem.w_bytes())),
        y(pieces.add(problem.y_bytes())),
        workspace(pieces.add(plan.workspace_bytes())) {}

  Pieces pieces;
  size_t x, w, y, workspace;
};

}  // namespace

// The engines of one problem.
class ConvPlanner::Search {
 public:
  Search(const ConvPlanner& planner, const ConvProblem& problem)
      : device_(planner.device_),
        skipped_(planner.skipped_),
        problem_(problem),
        is_aside_(problem.pass == Pass::weight_gradient),
        handle_((is_aside_ ? planner.weight_gradient_handle_ : planner.handle_).get()) {}

  std::optional<ConvPlan> named(const std::string& engine_name) {
    for (const bool fallback : {false, true}) {
      for (Engine& engine : allowed_engines(fallback)) {
        if (engine.name != engine_name) continue;
        std::optional<ConvPlan> plan = ConvPlan::build(handle_, std::move(engine));
        return plan && passes_trial(*plan) ? std::move(plan) : std::nullopt;
      }
    }
    return std::nullopt;
  }

  // At least one. The fallback list is consulted only if the first gives nothing.
  std::vector<ConvPlan> likeliest(size_t most) {
    std::vector<ConvPlan> plans;
    for (const bool fallback : {false, true}) {
      std::multimap<size_t, ConvPlan> greedy;
      for (Engine& engine : allowed_engines(fallback)) {
        std::optional<ConvPlan> plan = ConvPlan::build(handle_, std::move(engine));
        if (!plan) continue;
        if (const size_t bytes = plan->workspace_bytes(); bytes > workspace_allowance(problem_)) {
          greedy.emplace(bytes, std::move(*plan));
        } else if (passes_trial(*plan)) {
          plans.push_back(std::move(*plan));
          if (plans.size() == most) break;
        }
      }
      for (auto& [bytes, plan] : greedy) {
        if (plans.empty() && passes_trial(plan)) plans.push_back(std::move(plan));
      }
      if (!plans.empty()) return plans;
    }
    throw InputError(fmt::format(
        "cuDNN {} has no engine that repeats exactly for the {} on {}{}. Try {}another --precision, a smaller --batch, "
        "or a later cuDNN.",
        cudnnGetVersion(), problem_.name(), device_.gpu().properties.name, failures(),
        skipped_.empty() ? "" : "fewer in TACIT_SKIP_ENGINES, "));
  }

  ConvPlan fastest() {
    std::vector<ConvPlan> plans = likeliest(most_timed);
    std::vector<float> times(plans.size());
    std::ranges::transform(plans, times.begin(), [&](const ConvPlan& plan) {
      return fits(plan) ? try_out(plan, timed_runs).value_or(INFINITY) : INFINITY;
    });
    return std::move(plans[std::ranges::min_element(times) - times.begin()]);
  }

  // Empty, or a remark in brackets.
  std::string failures() const {
    return failed_.empty() ? "" : fmt::format(" (the trial run failed for {})", fmt::join(failed_, ", "));
  }

 private:
  std::vector<Engine> allowed_engines(bool fallback) const {
    std::vector<Engine> engines = find_engines(handle_, problem_, fallback);
    std::vector<Engine> allowed;
    for (Engine& engine : engines) {
      if (!skipped_.contains(problem_.pass, engine.index)) allowed.push_back(std::move(engine));
    }
    return allowed;
  }

  bool fits(const ConvPlan& plan) const { return TrialLayout(problem_, plan).pieces.bytes() <= device_.free_bytes(); }

  // Without room for a trial there is none for the step, whose refusal will name a batch that fits.
  bool passes_trial(const ConvPlan& plan) {
    if (!fits(plan) || try_out(plan, 0)) return true;
    failed_.push_back(plan.engine_name());
    return false;
  }

  // Runs it once, which loads its kernel, and returns the milliseconds of `runs` more. Nothing, if it refuses to run.
  std::optional<float> try_out(const ConvPlan& plan, int runs) const {
    const TrialLayout at(problem_, plan);
    const Buffer memory = device_.allocate(at.pieces.bytes());
    std::byte* base = memory.get();
    cudaStream_t stream = (is_aside_ ? device_.second_stream() : device_.stream()).get();
    const Event start = make_event(cudaEventDefault), stop = make_event(cudaEventDefault);
    device_.finish();  // Or the engine might be blamed for an earlier fault.
    // These bytes are an ordinary number in each of the floating types.
    check(cudaMemsetAsync(base, 0x31, at.workspace, stream), "filling memory");

    const bool ran = plan.try_run(base + at.x, base + at.w, base + at.y, base + at.workspace) == CUDNN_STATUS_SUCCESS;
    if (!ran) cudaGetLastError();
    try {
      check(cudaEventRecord(start.get(), stream), "trying it out");
      for (int i = 0; ran && i < runs; ++i) plan.run(base + at.x, base + at.w, base + at.y, base + at.workspace);
      check(cudaEventRecord(stop.get(), stream), "trying it out");
      device_.wait(stop);
    } catch (const std::runtime_error& fault) {
      throw std::runtime_error(plan.blame(fault.what()));  // A kernel's fault ends the context: no other can be tried.
    }
    if (!ran) return std::nullopt;
    float elapsed = 0;
    if (runs > 0) check(cudaEventElapsedTime(&elapsed, start.get(), stop.get()), "timing a convolution");
    return elapsed;
  }

  Device& device_;
  const SkippedEngines& skipped_;
  const ConvProblem& problem_;
  bool is_aside_;
  cudnnHandle_t handle_;
  std::vector<std::string> failed_;
};

ConvPlanner::ConvPlanner(Device& device, const BackendOptions& options)
    : device_(device),
      measure_(options.measure),
      tuning_(options.tuning),
      handle_(open_cudnn(device.stream())),
      weight_gradient_handle_(open_cudnn(device.second_stream())) {}

const ConvPlanner::Choice& ConvPlanner::choose(const ConvProblem& problem) {
  // An engine's number means something only to one cuDNN on one kind of GPU.
  const std::string key =
      fmt::format("cuDNN {} sm_{} {}", cudnnGetVersion(), device_.gpu().compute_capability(), problem.name());
  if (const auto known = choices_.find(key); known != choices_.end()) return known->second;

  Search search(*this, problem);
  std::optional<ConvPlan> chosen;
  if (const auto recorded = tuning_.find(key); recorded != tuning_.end()) chosen = search.named(recorded->second);
  if (!chosen && measure_) {
    chosen = search.fastest();
    tuning_[key] = chosen->engine_name();
  }
  if (!chosen) chosen = std::move(search.likeliest(1).front());
  std::string account = chosen->engine_name() + search.failures();
  return choices_.emplace(key, Choice{std::move(*chosen), std::move(account)}).first->second;
}

}  // namespace tacit::cuda
