// What the doubles share: the pretended machine's state, and how one of their calls is refused.
#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

#include "tests/engine/cuda_doubles/doubles.h"
#include "tests/engine/cuda_doubles/memory.h"
#include "tests/engine/cuda_doubles/streams.h"

namespace tacit::doubles {

struct Misuse : std::runtime_error {
  explicit Misuse(const std::string& what, cudaError_t status = cudaErrorInvalidValue)
      : std::runtime_error(what), status(status) {}
  cudaError_t status;
};

inline void require(bool condition, const char* otherwise, cudaError_t status = cudaErrorInvalidValue) {
  if (!condition) throw Misuse(otherwise, status);
}

// The objects behind the handles given out, so that a stale or mistaken handle is caught.
class Handles {
 public:
  template <class Handle, class T>
  Handle add(std::shared_ptr<T> object) {
    void* address = object.get();
    objects_[address] = {&typeid(T), std::move(object)};
    return static_cast<Handle>(address);
  }

  template <class T>
  std::shared_ptr<T> get(const void* handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end() && *found->second.first == typeid(T), "a handle is null, destroyed or mistaken",
            cudaErrorInvalidResourceHandle);
    return std::static_pointer_cast<T>(found->second.second);
  }

  template <class T>
  void remove(const void* handle) {
    get<T>(handle);
    objects_.erase(handle);
  }

  size_t size() const { return objects_.size(); }

 private:
  std::map<const void*, std::pair<const std::type_info*, std::shared_ptr<void>>> objects_;
};

struct Machine {
  Settings settings;
  Record record;
  Handles handles;
  Memory memory;
  Scheduler scheduler;
};

// Held during every call into a double, and while device work runs.
std::mutex& machine_mutex();
Machine& machine();

// The calling thread's GPU, in the machine's numbering.
int current_gpu();
int visible_gpus();
void select_gpu(int visible_index);
void push_gpu(int visible_index);
void pop_gpu();
int machine_gpu(int visible_index);

// Prints it too, for programs that load the doubles as a module and never see the record.
void report_misuse(const std::string& call, const std::string& what);

// Runs the body of a double's function. It returns a status, or nothing for success, which is 0 in all
// four libraries. A Misuse is recorded, and becomes `refusal` or, in the runtime, its own status.
template <class Status, class Body>
Status serve(const char* call, Status refusal, const Body& body) {
  const std::lock_guard lock(machine_mutex());
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Status{};
    } else {
      return body();
    }
  } catch (const Misuse& misuse) {
    report_misuse(call, misuse.what());
    if constexpr (std::is_same_v<Status, cudaError_t>) refusal = misuse.status;
    return refusal;
  }
}

}  // namespace tacit::doubles
