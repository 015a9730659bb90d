// Replays a schedule, with two runs in flight:
//
//   host            feeds -> pinned                                                   pinned -> results
//   upload stream            pinned -> staged
//   compute stream                     staged -> inputs, the steps, outputs -> pinned
//
// The upload overlaps the run before, which still reads the inputs: hence the staged copy. A feed that is
// in pinned memory already, as the loader's pixels are, is uploaded from where it lies.
#include "engine/cuda/executable.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>

namespace tacit::cuda {
namespace {

// A named span on a profiler's time line.
class Range {
 public:
  explicit Range(const char* name) { nvtxRangePushA(name); }
  ~Range() { nvtxRangePop(); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
};

size_t packed_bytes(const std::vector<std::span<std::byte>>& spans) {
  Pieces pieces;
  for (const auto& span : spans) pieces.add(span.size());
  return pieces.bytes();
}

template <class Host>
void require_fit(std::span<const Host> host, const std::vector<std::span<std::byte>>& device) {
  if (!std::ranges::equal(host, device, [](const auto& a, const auto& b) { return a.size() <= b.size(); })) {
    throw std::invalid_argument("the feeds or results do not fit the program's inputs or outputs");
  }
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(Device& device, Schedule schedule, bool graphs)
      : device_(device), schedule_(std::move(schedule)), graphs_(graphs) {
    for (Slot& slot : slots_) {
      slot.staged = device.allocate(packed_bytes(schedule_.inputs));
      slot.results = allocate_pinned(packed_bytes(schedule_.outputs));
    }
  }

  void launch(std::span<const std::span<const std::byte>> feeds) override {
    if (launched_ - collected_ == slots_.size()) throw std::logic_error("a third run was launched before a collect");
    require_fit(feeds, schedule_.inputs);
    device_.make_current();
    Slot& slot = slots_[launched_ % slots_.size()];  // Idle, since its last run has been collected.
    send(feeds, slot);
    run();
    Pieces pieces;
    for (const auto& output : schedule_.outputs) {
      copy(slot.results.get() + pieces.add(output.size()), output.data(), output.size(), cudaMemcpyDeviceToHost,
           device_.stream());
    }
    check(cudaEventRecord(slot.done.get(), device_.stream().get()), "recording an event");
    ++launched_;
  }

  void collect(std::span<const std::span<std::byte>> results) override {
    if (collected_ == launched_) throw std::logic_error("there is no run to collect");
    require_fit(results, schedule_.outputs);
    device_.make_current();
    const Range range("collect");
    const Slot& slot = slots_[collected_++ % slots_.size()];
    device_.wait(slot.done);
    Pieces pieces;
    for (size_t i = 0; i < results.size(); ++i) {
      std::copy_n(slot.results.get() + pieces.add(schedule_.outputs[i].size()), results[i].size(), results[i].data());
    }
  }

 private:
  // What one run in flight has to itself. Feeds and results are packed as `Pieces`.
  struct Slot {
    PinnedMemory feeds, results;
    size_t feed_bytes = 0;
    Buffer staged;  // Freed before the pinned memory, and freeing it waits for the runs in flight.
    Event uploaded = make_event(), done = make_event();
  };

  // Room for the whole of each input whose feed is not pinned, so that only a slot's first run allocates.
  void make_room(std::span<const std::span<const std::byte>> feeds, Slot& slot) {
    Pieces needed;
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (!device_.is_feed_memory(feeds[i].data())) needed.add(schedule_.inputs[i].size());
    }
    if (needed.bytes() <= slot.feed_bytes) return;
    slot.feeds = allocate_pinned(needed.bytes());
    slot.feed_bytes = needed.bytes();
  }

  // Outside the graph, because a feed's length may differ from run to run.
  void send(std::span<const std::span<const std::byte>> feeds, Slot& slot) {
    if (feeds.empty()) return;
    const Range range("upload");
    make_room(feeds, slot);
    const auto upload = [&](size_t offset, const std::byte* from, size_t bytes) {
      copy(slot.staged.get() + offset, from, bytes, cudaMemcpyHostToDevice, device_.upload_stream());
    };
    Pieces staged;
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (device_.is_feed_memory(feeds[i].data())) continue;
      offsets_[i] = staged.add(feeds[i].size());
      // Not std::ranges::copy, which GCC 12 makes a loop over single bytes, three times slower.
      std::copy_n(feeds[i].data(), feeds[i].size(), slot.feeds.get() + offsets_[i]);
    }
    upload(0, slot.feeds.get(), staged.bytes());
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (!device_.is_feed_memory(feeds[i].data())) continue;
      offsets_[i] = staged.add(feeds[i].size());
      upload(offsets_[i], feeds[i].data(), feeds[i].size());
    }
    order(device_.upload_stream(), device_.stream(), slot.uploaded);
    for (size_t i = 0; i < feeds.size(); ++i) {
      copy(schedule_.inputs[i].data(), slot.staged.get() + offsets_[i], feeds[i].size(), cudaMemcpyDeviceToDevice,
           device_.stream());
    }
  }

  // The first run is eager, so the libraries load their kernels and connect the ranks outside any
  // capture. It is a real step, and capturing runs nothing, so no update is applied twice.
  void run() {
    const Range range("step");
    if (!graphs_ || launched_ == 0) return enqueue_steps();
    if (!graph_) graph_ = device_.capture([this] { enqueue_steps(); });
    if (!*graph_) throw std::runtime_error("this program was given up when the ranks lost touch");
    check(cudaGraphLaunch(graph_->get(), device_.stream().get()), "launching a graph");
  }

  void enqueue_steps() {
    std::optional<Range> range;
    const std::string* phase = nullptr;
    int beside = 0;  // Steps that may still run before the second stream is waited for.
    for (const Schedule::Step& step : schedule_.steps) {
      if (phase == nullptr || *phase != step.phase) range.emplace(step.phase.c_str());
      phase = &step.phase;
      step.kernel.run(step.op, step.scratch);
      beside = std::max(beside - 1, step.beside);
      if (beside == 0) device_.join();
    }
    device_.join();  // A run ends, and a capture must end, with nothing in the background.
    device_.join_collectives();
  }

  Device& device_;
  Schedule schedule_;
  bool graphs_;
  std::array<Slot, 2> slots_;
  std::vector<size_t> offsets_ = std::vector<size_t>(schedule_.inputs.size());  // Of each feed, in `staged`.
  std::shared_ptr<GraphExec> graph_;
  size_t launched_ = 0, collected_ = 0;
};

}  // namespace

std::unique_ptr<Executable> make_executable(Device& device, Schedule schedule, bool graphs) {
  return std::make_unique<CudaExecutable>(device, std::move(schedule), graphs);
}

}  // namespace tacit::cuda
