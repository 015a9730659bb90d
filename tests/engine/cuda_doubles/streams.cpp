#include "tests/engine/cuda_doubles/streams.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "tests/engine/cuda_doubles/machine.h"

namespace tacit::doubles {
namespace {

bool all_done(const Tasks& tasks) {
  return std::ranges::all_of(tasks, [](const auto& task) { return task->done; });
}

// Whether every task of the capture comes before the end of the stream that began it.
bool is_joined(const Capture& capture) {
  std::set<const Task*> reached;
  for (const auto& task : capture.streams.front()->last) reached.insert(task.get());
  for (auto task = capture.tasks.rbegin(); task != capture.tasks.rend(); ++task) {
    if (!reached.contains(task->get())) return false;
    for (const auto& earlier : (*task)->after) reached.insert(earlier.get());
  }
  return true;
}

}  // namespace

std::shared_ptr<Stream> usable_stream(cudaStream_t handle) {
  require(handle != nullptr, "work was given to the legacy stream");
  auto stream = machine().handles.get<Stream>(handle);
  require(stream->gpu == current_gpu(), "the stream is not the current GPU's", cudaErrorInvalidResourceHandle);
  return stream;
}

void launch_kernel(cudaStream_t stream, Task task) {
  const auto target = usable_stream(stream);
  ++(target->capture ? machine().record.captured_launches : machine().record.kernel_launches);
  if (!machine().settings.idle) machine().scheduler.submit(*target, std::move(task));
}

void require_in_capture(bool condition, Capture* capture, const char* otherwise, cudaError_t status) {
  if (!condition && capture != nullptr) capture->spoiled = true;
  require(condition, otherwise, status);
}

std::shared_ptr<Stream> Scheduler::new_stream(int gpu) {
  return std::make_shared<Stream>(Stream{.gpu = gpu, .age = -streams_made_[gpu]++});
}

void Scheduler::submit(Stream& stream, Task task) {
  require(!stream.capture || !stream.capture->spoiled, "the capture has been spoiled",
          cudaErrorStreamCaptureInvalidated);
  task.after.insert(task.after.end(), stream.last.begin(), stream.last.end());
  task.gpu = stream.gpu;
  task.stream_age = stream.age;
  if (!stream.capture) task.retained = nullptr;
  stream.last = {std::make_shared<Task>(std::move(task))};
  if (stream.capture) {
    stream.capture->tasks.push_back(stream.last[0]);
  } else {
    pending_.push_back(stream.last[0]);
  }
}

void Scheduler::replay(Stream& stream, const Tasks& graph) {
  std::map<const Task*, std::shared_ptr<Task>> copies;
  Task end;
  for (const auto& task : graph) {
    const auto copy = std::make_shared<Task>(*task);
    for (auto& earlier : copy->after) earlier = copies.at(earlier.get());
    if (copy->after.empty()) copy->after = stream.last;
    copy->retained = nullptr;
    copies[task.get()] = copy;
    pending_.push_back(copy);
    end.after.push_back(copy);
  }
  submit(stream, std::move(end));
}

bool Scheduler::query(const Tasks& tasks) {
  if (all_done(tasks)) return true;
  bool& put_off = put_off_[std::this_thread::get_id()];
  put_off = !put_off;
  return !put_off && run_until(tasks);
}

void Scheduler::block_on(const Tasks& tasks) {
  using namespace std::chrono_literals;
  for (int naps = 0; !run_until(tasks); ++naps) {
    require(naps < 5000, "the host blocked on work that never ends", cudaErrorLaunchTimeout);
    machine_mutex().unlock();
    std::this_thread::sleep_for(1ms);
    machine_mutex().lock();
  }
}

void Scheduler::block_on_gpu(int gpu) {
  Tasks tasks;
  std::ranges::copy_if(pending_, std::back_inserter(tasks), [&](const auto& task) { return task->gpu == gpu; });
  block_on(tasks);
}

void Scheduler::begin_capture(const std::shared_ptr<Stream>& stream, cudaStreamCaptureMode mode) {
  require(!stream->capture, "the stream is already capturing", cudaErrorIllegalState);
  join_capture(stream, captures_.emplace_back(std::make_shared<Capture>(Capture{std::this_thread::get_id(), mode})));
}

void Scheduler::join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture) {
  stream->capture = capture;
  stream->last_before_capture = std::exchange(stream->last, {});
  capture->streams.push_back(stream);
}

Tasks Scheduler::end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, "the stream is not capturing", cudaErrorIllegalState);
  require(capture->streams.front().get() == &stream, "another stream began the capture",
          cudaErrorStreamCaptureUnmatched);
  require(capture->thread == std::this_thread::get_id(), "another thread began the capture",
          cudaErrorStreamCaptureWrongThread);
  const bool joined = is_joined(*capture);
  for (const auto& member : std::exchange(capture->streams, {})) {
    member->capture = nullptr;
    member->last = std::exchange(member->last_before_capture, {});
  }
  for (const auto& action : std::exchange(capture->on_end, {})) action();
  capture->ended = true;
  captures_.remove(capture);
  Tasks tasks = std::exchange(capture->tasks, {});
  require(!capture->spoiled, "the capture has been spoiled", cudaErrorStreamCaptureInvalidated);
  require(joined, "a forked stream was not joined", cudaErrorStreamCaptureUnjoined);
  return tasks;
}

void Scheduler::require_no_capture() {
  for (const auto& capture : captures_) {
    const bool allowed =
        capture->mode == cudaStreamCaptureModeRelaxed ||
        (capture->mode == cudaStreamCaptureModeThreadLocal && capture->thread != std::this_thread::get_id());
    require_in_capture(allowed, capture.get(), "not allowed during a capture", cudaErrorStreamCaptureUnsupported);
  }
}

bool Scheduler::run_until(const Tasks& tasks) {
  bool exposed = false;
  while (!all_done(tasks)) {
    const auto next = next_task();
    if (next == pending_.end()) break;
    if (!std::exchange(exposed, true)) machine().memory.expose_device_memory(true);
    run(**next);
    pending_.erase(next);
  }
  if (exposed) machine().memory.expose_device_memory(false);
  return all_done(tasks);
}

std::list<std::shared_ptr<Task>>::iterator Scheduler::next_task() {
  const Turns turns = machine().settings.turns;
  auto best = pending_.end();
  int64_t best_claim = 0;
  for (auto task = pending_.begin(); task != pending_.end(); ++task) {
    if (!all_done((*task)->after) || ((*task)->may_run && !(*task)->may_run())) continue;
    const int64_t claim = turns == Turns::random          ? static_cast<int64_t>(random_())
                          : turns == Turns::oldest_stream ? (*task)->stream_age
                                                          : -(*task)->stream_age;
    if (best != pending_.end() && claim <= best_claim) continue;
    best = task;
    best_claim = claim;
  }
  return best;
}

void Scheduler::run(Task& task) {
  try {
    if (task.work && !faulted(task.gpu)) task.work();
  } catch (const IllegalAccess&) {
    faulted_[task.gpu] = true;
  } catch (const std::exception& fault) {
    report_misuse("device work", fault.what());
    faulted_[task.gpu] = true;
  }
  clocks_[task.gpu] += task.milliseconds;
  task = {.done = true};
}

}  // namespace tacit::doubles
