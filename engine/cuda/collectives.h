// The collective ops, on NCCL.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/communicator.h"
#include "engine/cuda/poll.h"
#include "engine/cuda/runtime.h"
#include "engine/op.h"

struct ncclComm;

namespace tacit::cuda {

// TACIT_NCCL_TIMEOUT, if it is set. Throws InputError.
std::optional<Seconds> read_deadline();

// Every collective runs on one stream of its own, in the order given, after what `compute` holds so
// far. `compute` then waits for it: at once, or for a background sum at the next AwaitCollectives.
//
// Destroy every graph that captured a collective before this object, or NCCL hangs.
class Collectives {
 public:
  // Every rank constructs one together. `host` only carries NCCL's id to them. `caveat` ends any message of failure.
  Collectives(Communicator& host, const Stream& compute, std::string caveat);
  ~Collectives();
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;

  void run(const op::AllReduce& op);
  void run(const op::AllGather& op);
  void run(const op::AllToAll& op);
  // Makes `compute` wait for the collectives in the background.
  void join();

  // Until the ranks' first collective has ended, the deadline is shorter, and missing it has other causes.
  void mark_links_proven() { first_ = false; }
  // Throws if NCCL has met an error, now or earlier, or if `waited` is past the deadline.
  void require_progress(Seconds waited);
  // Ends this rank's collectives without waiting for its peers.
  void abort() noexcept;

 private:
  void enqueue(std::string_view doing, const std::function<int()>& call);
  void complete(int status, std::string_view doing);
  int current_status();
  [[noreturn]] void fail(std::string message);

  const Stream& compute_;
  Stream stream_ = make_stream(Priority::urgent);  // Or its few blocks queue behind the backward pass's many.
  Event forked_ = make_event(), joined_ = make_event();
  std::optional<Seconds> given_deadline_;
  std::string caveat_;
  ncclComm* communicator_ = nullptr;
  bool first_, unjoined_ = false;
  std::string failure_;
};

}  // namespace tacit::cuda
