// One rank's GPU: its streams, memory and graphs, and every way the host waits for it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/backend.h"
#include "engine/cuda/choose_gpu.h"
#include "engine/cuda/collectives.h"
#include "engine/cuda/runtime.h"
#include "kernels/cuda/launch.h"

namespace tacit::cuda {

class Device {
 public:
  // Makes no collective call.
  Device(Communicator& communicator, Gpu gpu, const BackendOptions& options, cudaStream_t borrowed);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const Gpu& gpu() const { return gpu_; }
  const DeviceTraits& traits() const { return traits_; }
  bool tf32() const { return tf32_; }
  // Everything but uploads, collectives and weight gradients runs here, in order.
  const Stream& stream() const { return stream_; }
  const Stream& upload_stream() const { return upload_stream_; }
  Launch launch(void* scratch) const {
    return {stream_.get(), scratch, traits_, reinterpret_cast<uint32_t*>(arrivals_.get())};
  }

  // For weight gradients. Without that speed-up, it is the first.
  const Stream& second_stream() const { return second_stream_ ? *second_stream_ : stream_; }
  // A launch on the second stream, after all that the first has been given. `join` makes the first wait for it.
  Launch fork();
  void join();

  // CUDA's current device is per thread, so each way into the back end starts with this.
  void make_current() const;

  size_t free_bytes() const;
  // Freeing it waits for all work so far.
  Buffer allocate(size_t bytes);
  // Pinned host memory, likewise.
  Buffer allocate_feed(size_t bytes);
  bool is_feed_memory(const std::byte* address) const;

  // Every rank of several calls it first. It connects them, and tries a collective.
  void greet_peers();
  // A lone rank starts NCCL only if it is asked to.
  Collectives& collectives();
  void join_collectives();

  // Records what `enqueue` gives the streams, without running it. If the ranks lose touch, the graph
  // is reset, since NCCL cannot be aborted while it exists.
  std::shared_ptr<GraphExec> capture(const std::function<void()>& enqueue);

  // These throw if a kernel has failed or the ranks have lost touch.
  void wait(const Event& event);
  void finish();

 private:
  // For destructors: finishes the work, or aborts the collectives that keep it from finishing.
  void settle() noexcept;
  Buffer allocate_zeros(size_t bytes);
  void wait_until(const std::function<cudaError_t()>& query);
  void abort_collectives() noexcept;

  Communicator& communicator_;
  Gpu gpu_;
  DeviceTraits traits_;
  bool tf32_;
  Stream stream_, upload_stream_ = make_stream();
  std::optional<Stream> second_stream_;
  Event forked_ = make_event(), joined_ = make_event();
  bool unjoined_ = false;
  std::optional<Collectives> collectives_;
  std::vector<std::weak_ptr<GraphExec>> graphs_;
  std::map<const std::byte*, size_t> feed_memory_;  // The bytes at each address.
  Buffer arrivals_;                                 // Last, as freeing it uses the rest.
};

}  // namespace tacit::cuda
