#include "engine/cuda/collectives.h"

#include <fmt/core.h>
#include <nccl.h>

#include <cstdlib>
#include <exception>

#include "engine/error.h"

namespace tacit::cuda {
namespace {

constexpr Seconds usual_deadline(600), first_deadline(120);

std::string explain(int status, std::string_view doing) {
  return fmt::format("NCCL failed while {}: {}. Run with NCCL_DEBUG=WARN for its own account.", doing,
                     ncclGetErrorString(static_cast<ncclResult_t>(status)));
}

bool failed(int status) { return status != ncclSuccess && status != ncclInProgress; }

}  // namespace

std::optional<Seconds> read_deadline() {
  const char* text = std::getenv("TACIT_NCCL_TIMEOUT");
  if (text == nullptr) return std::nullopt;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end != '\0' || !(seconds > 0)) {
    throw InputError(
        fmt::format("TACIT_NCCL_TIMEOUT is '{}'. Set it to a number of seconds above 0, or unset it.", text));
  }
  return Seconds(seconds);
}

Collectives::Collectives(Communicator& host, const Stream& compute, std::string caveat)
    : compute_(compute), given_deadline_(read_deadline()), caveat_(std::move(caveat)), first_(host.ranks().count > 1) {
  const Ranks ranks = host.ranks();
  struct {
    ncclUniqueId id;
    ncclResult_t status;
  } invitation{};
  if (ranks.rank == 0) invitation.status = ncclGetUniqueId(&invitation.id);
  host.broadcast(std::as_writable_bytes(std::span(&invitation, 1)), 0);
  if (failed(invitation.status)) fail(explain(invitation.status, "starting"));

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;  // Only such a communicator can be aborted safely.
  try {
    complete(ncclCommInitRankConfig(&communicator_, ranks.count, invitation.id, ranks.rank, &config),
             "connecting the ranks");
  } catch (...) {
    abort();
    throw;
  }
}

Collectives::~Collectives() {
  // Finalising may wait for the peers, who know nothing of an exception on this rank.
  if (!failure_.empty() || std::uncaught_exceptions() > 0) {
    abort();
    return;
  }
  try {
    complete(ncclCommFinalize(communicator_), "finishing");
    ncclCommDestroy(communicator_);
  } catch (const std::exception&) {
    abort();
  }
}

void Collectives::run(const op::AllReduce& op) {
  enqueue("summing over ranks", [&] {
    return ncclAllReduce(op.x.data, op.x.data, op.count, ncclFloat32, ncclSum, communicator_, stream_.get());
  });
  if (!op.background) join();
}

void Collectives::run(const op::AllGather& op) {
  enqueue("gathering from ranks", [&] {
    return ncclAllGather(op.x.data, op.y.data, op.count * size_of(op.x.dtype), ncclUint8, communicator_, stream_.get());
  });
  join();
}

void Collectives::run(const op::AllToAll& op) {
  enqueue("exchanging between ranks", [&] {
    const auto* from = op.x.as<std::byte>();
    auto* to = op.y.as<std::byte>();
    ncclResult_t status = ncclGroupStart();
    for (int peer = 0; peer < std::ssize(op.send_counts); ++peer) {
      const size_t sent = op.send_counts[peer] * size_of(op.x.dtype);
      const size_t received = op.receive_counts[peer] * size_of(op.x.dtype);
      if (sent > 0 && !failed(status)) status = ncclSend(from, sent, ncclUint8, peer, communicator_, stream_.get());
      if (received > 0 && !failed(status)) {
        status = ncclRecv(to, received, ncclUint8, peer, communicator_, stream_.get());
      }
      from += sent;
      to += received;
    }
    const ncclResult_t ended = ncclGroupEnd();
    return failed(status) ? status : ended;
  });
  join();
}

void Collectives::join() {
  if (unjoined_) order(stream_, compute_, joined_);
  unjoined_ = false;
}

void Collectives::require_progress(Seconds waited) {
  if (const int status = current_status(); failed(status)) fail(explain(status, "waiting for the other ranks"));
  const Seconds deadline = given_deadline_.value_or(first_ ? first_deadline : usual_deadline);
  if (waited <= deadline) return;
  if (first_) {
    fail(fmt::format(
        "the ranks have met, and their GPUs' first collective did not end within {} s. Between GPUs on "
        "PCIe, ACS or the IOMMU often causes that: try NCCL_P2P_DISABLE=1. Between machines, try NCCL_SOCKET_IFNAME or "
        "NCCL_IB_DISABLE=1. NCCL_DEBUG=INFO shows the route that was taken.",
        deadline.count()));
  }
  fail(
      fmt::format("the other ranks did not answer within {} s: one has probably died. If one is only slow, raise "
                  "TACIT_NCCL_TIMEOUT.",
                  deadline.count()));
}

void Collectives::abort() noexcept {
  if (failure_.empty()) failure_ = "the collectives were aborted after an earlier failure";
  if (communicator_ != nullptr) ncclCommAbort(communicator_);
  communicator_ = nullptr;
}

void Collectives::enqueue(std::string_view doing, const std::function<int()>& call) {
  require_progress({});
  order(compute_, stream_, forked_);
  unjoined_ = true;
  complete(call(), doing);
}

// A call on a non-blocking communicator may go on in one of NCCL's threads. Until that ends, its
// kernel is not in the stream and no other call may be made.
void Collectives::complete(int status, std::string_view doing) {
  if (failed(status)) fail(explain(status, doing));
  poll([&](Seconds waited) {
    status = current_status();
    if (failed(status)) fail(explain(status, doing));
    if (status == ncclInProgress) require_progress(waited);
    return status == ncclSuccess;
  });
}

int Collectives::current_status() {
  if (!failure_.empty()) throw std::runtime_error(failure_);
  ncclResult_t status = ncclSuccess;
  const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &status);
  return failed(asked) ? asked : status;
}

void Collectives::fail(std::string message) {
  failure_ = caveat_.empty() ? std::move(message) : fmt::format("{} Note that {}", message, caveat_);
  throw std::runtime_error(failure_);
}

}  // namespace tacit::cuda
