// The CUDA runtime's objects with owners, and its statuses as exceptions.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>

namespace tacit::cuda {

// Throws std::runtime_error, naming what was being done, unless the status is a success.
void check(cudaError_t status, std::string_view doing);

template <auto destroy>
struct Destroy {
  template <class T>
  void operator()(T* object) const {
    destroy(object);
  }
};

// A handle of one of NVIDIA's libraries, which are all pointers.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

using Stream = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;

enum class Priority : bool { normal, urgent };

// Non-blocking: it never waits for the legacy stream, and so can be captured.
Stream make_stream(Priority priority = Priority::normal);
// One that its owner destroys.
Stream borrow_stream(cudaStream_t stream);
Event make_event(unsigned flags = cudaEventDisableTiming);
PinnedMemory allocate_pinned(size_t bytes);

// Makes all that `second` is given from now on wait for all that `first` has been given so far.
void order(const Stream& first, const Stream& second, const Event& event);

// Enqueues a copy, unless it is empty.
void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, const Stream& stream);

// Hands out pieces of one block, each aligned to 256 bytes.
class Pieces {
 public:
  // Returns the new piece's offset.
  size_t add(size_t bytes) {
    const size_t offset = bytes_;
    bytes_ += (bytes + 255) / 256 * 256;
    return offset;
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace tacit::cuda
