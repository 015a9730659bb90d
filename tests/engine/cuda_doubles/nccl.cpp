// The double of NCCL. Ranks exchange files in a temporary folder, so they may be threads or processes.
#include <nccl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "tests/engine/cuda_doubles/machine.h"

using namespace tacit::doubles;
namespace fs = std::filesystem;

namespace {

// Both ends of a transfer must give the same one.
struct Label {
  enum Kind : int64_t { hello, sum, gather, point_to_point } kind;
  size_t bytes;
  int64_t captured;
  bool operator==(const Label&) const = default;
};

struct Transfer {
  int peer;
  Label label;
  const void* from;  // For a send, or
  void* to;          // for a receive.
};

struct Communicator {
  fs::path folder;
  int rank, ranks, gpu;
  std::vector<int64_t> sent, received;  // Messages so far, by peer.
  // The call in progress, which ends when this returns true. A poll or two pass before it is tried.
  std::function<bool()> in_progress;
  int polls = 0;
  bool warm = false, aborted = false;
  std::shared_ptr<int> graph_token = std::make_shared<int>();  // Each graph that captured a collective has a copy.

  fs::path message(int from, int to, int64_t number) const {
    return folder / (std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number));
  }

  void send(const Transfer& transfer) {
    const fs::path draft = folder / ("draft-" + std::to_string(rank));
    std::ofstream(draft, std::ios::binary)
        .write(reinterpret_cast<const char*>(&transfer.label), sizeof(Label))
        .write(static_cast<const char*>(transfer.from), static_cast<std::streamsize>(transfer.label.bytes));
    std::error_code peer_is_gone;
    fs::rename(draft, message(rank, transfer.peer, sent[transfer.peer]++), peer_is_gone);
  }

  bool has_mail(int peer) const { return fs::exists(message(peer, rank, received[peer])); }

  std::vector<char> receive(int peer, const Label& expected) {
    const fs::path path = message(peer, rank, received[peer]++);
    std::ifstream file(path, std::ios::binary);
    Label label{};
    file.read(reinterpret_cast<char*>(&label), sizeof label);
    require(label == expected, "the ranks differ in their collectives, in their sizes, or in capturing them");
    std::vector<char> bytes(label.bytes);
    file.read(bytes.data(), std::ssize(bytes));
    fs::remove(path);
    return bytes;
  }
};

struct Call {
  std::shared_ptr<Communicator> communicator;
  cudaStream_t stream = nullptr;
  std::vector<Transfer> sends, receives;
};

thread_local int group_depth = 0;
thread_local Call group;

template <class Body>
ncclResult_t api(const char* call, const Body& body) {
  return serve(call, ncclInvalidUsage, body);
}

std::shared_ptr<Communicator> idle_communicator(ncclComm_t handle) {
  auto communicator = machine().handles.get<Communicator>(handle);
  require(!communicator->in_progress, "the call before has not ended: poll ncclCommGetAsyncError");
  return communicator;
}

void finish_receives(Communicator& communicator, const std::vector<Transfer>& receives) {
  for (const Transfer& transfer : receives) {
    const std::vector<char> bytes = communicator.receive(transfer.peer, transfer.label);
    if (transfer.label.kind != Label::sum || transfer.peer == 0) {
      std::ranges::copy(bytes, static_cast<char*>(transfer.to));
      continue;
    }
    const auto* terms = reinterpret_cast<const float*>(bytes.data());
    for (size_t i = 0; i < bytes.size() / sizeof(float); ++i) static_cast<float*>(transfer.to)[i] += terms[i];
  }
}

// Two tasks, so that other streams can run while a collective is under way.
void enqueue(const Call& call) {
  const auto communicator = call.communicator;
  require(std::exchange(communicator->warm, true) || !usable_stream(call.stream)->capture,
          "the first collective connects the ranks, and should not be captured");
  launch_kernel(call.stream, {.work =
                                  [communicator, sends = call.sends] {
                                    if (communicator->aborted) return;
                                    for (const Transfer& transfer : sends) communicator->send(transfer);
                                  },
                              .retained = communicator->graph_token});
  if (machine().settings.idle) return;
  const auto all_arrived = [communicator, receives = call.receives] {
    if (machine().settings.links_hang) return communicator->aborted;
    return communicator->aborted ||
           std::ranges::all_of(receives, [&](const Transfer& each) { return communicator->has_mail(each.peer); });
  };
  const auto finish = [communicator, receives = call.receives] {
    if (!communicator->aborted) finish_receives(*communicator, receives);
  };
  machine().scheduler.submit(*usable_stream(call.stream), {.work = finish, .may_run = all_arrived});
}

ncclResult_t end_group() {
  if (group_depth > 0 || !group.communicator) return ncclSuccess;
  Communicator& communicator = *group.communicator;
  communicator.in_progress = [call = std::exchange(group, {})] {
    enqueue(call);
    return true;
  };
  return ncclInProgress;
}

// Adds to the calling thread's group, which outside ncclGroupStart holds one call.
void add_transfer(ncclComm_t handle, cudaStream_t stream, Label::Kind kind, int peer, const void* from, void* to,
                  size_t bytes) {
  const auto communicator = idle_communicator(handle);
  const auto queue = usable_stream(stream);
  require(queue->gpu == communicator->gpu, "the stream is not on the communicator's GPU");
  require(peer >= 0 && peer < communicator->ranks, "there is no such peer");
  machine().memory.require_on_gpu(queue->gpu, from != nullptr ? from : to, bytes, 1);
  require(!group.communicator || (group.communicator == communicator && group.stream == stream),
          "the double takes one communicator and one stream in a group");
  group.communicator = communicator;
  group.stream = stream;
  (from != nullptr ? group.sends : group.receives)
      .push_back({peer, {kind, bytes, queue->capture != nullptr}, from, to});
}

size_t bytes_of(size_t count, ncclDataType_t type) {
  require(type == ncclUint8 || type == ncclFloat32, "the double lacks this type");
  return type == ncclUint8 ? count : count * sizeof(float);
}

void release(ncclComm_t handle) {
  const auto communicator = machine().handles.get<Communicator>(handle);
  communicator->aborted = true;
  communicator->in_progress = nullptr;
  machine().handles.remove<Communicator>(handle);
  std::ofstream(communicator->folder / ("left-" + std::to_string(communicator->rank))).flush();
  bool all_left = true;
  for (int rank = 0; rank < communicator->ranks; ++rank) {
    all_left = all_left && fs::exists(communicator->folder / ("left-" + std::to_string(rank)));
  }
  std::error_code already_removed;
  if (all_left) fs::remove_all(communicator->folder, already_removed);
  require(communicator->graph_token.use_count() == 1, "this hangs while a graph holds one of its collectives");
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "refused by the test double";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  *uniqueId = {};
  (fs::temp_directory_path() / "tacit-nccl-XXXXXX").string().copy(uniqueId->internal, sizeof uniqueId->internal - 1);
  return mkdtemp(uniqueId->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config) {
  return api(__func__, [&] {
    machine().scheduler.require_no_capture();
    require(config->magic == 0xcafebeef && config->size == sizeof *config, "the config was not initialised");
    require(config->blocking == 0, "a blocking communicator cannot be aborted safely");
    require(rank >= 0 && rank < nranks && fs::is_directory(commId.internal), "the rank or the id is wrong");
    const auto self = std::make_shared<Communicator>(Communicator{
        commId.internal, rank, nranks, current_gpu(), std::vector<int64_t>(nranks), std::vector<int64_t>(nranks)});
    const Label label{Label::hello, sizeof self->gpu, 0};
    for (int peer = 0; peer < nranks; ++peer) self->send({peer, label, &self->gpu});
    self->in_progress = [&me = *self, label] {
      for (int peer = 0; peer < me.ranks; ++peer) {
        if (!me.has_mail(peer)) return false;
      }
      for (int peer = 0; peer < me.ranks; ++peer) {
        require(std::memcmp(me.receive(peer, label).data(), &me.gpu, sizeof me.gpu) != 0 || peer == me.rank,
                "two ranks share a GPU");
      }
      return true;
    };
    *comm = machine().handles.add<ncclComm_t>(self);
    return ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return api(__func__, [&] {
    const auto self = machine().handles.get<Communicator>(comm);
    if (self->in_progress && ++self->polls % 3 == 0 && self->in_progress()) self->in_progress = nullptr;
    *asyncError = self->in_progress ? ncclInProgress : ncclSuccess;
    if (machine().settings.peers_notice_abort && fs::exists(self->folder / "aborted")) *asyncError = ncclRemoteError;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return api(__func__, [&] {
    const auto self = idle_communicator(comm);
    require(self->graph_token.use_count() == 1, "this hangs while a graph holds one of its collectives");
    self->in_progress = [] { return true; };
    return ncclInProgress;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return api(__func__, [&] {
    machine().scheduler.block_on_gpu(idle_communicator(comm)->gpu);
    release(comm);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return api(__func__, [&] {
    std::ofstream(machine().handles.get<Communicator>(comm)->folder / "aborted").flush();
    release(comm);
  });
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return api(__func__, [&] {
    require(group_depth > 0, "no group was started");
    --group_depth;
    return end_group();
  });
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return api(__func__, [&] {
    require(datatype == ncclFloat32 && op == ncclSum, "the double only sums fp32");
    for (int peer = 0; peer < idle_communicator(comm)->ranks; ++peer) {
      add_transfer(comm, stream, Label::sum, peer, sendbuff, nullptr, bytes_of(count, datatype));
      add_transfer(comm, stream, Label::sum, peer, nullptr, recvbuff, bytes_of(count, datatype));
    }
    return end_group();
  });
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return api(__func__, [&] {
    const auto self = idle_communicator(comm);
    const size_t bytes = bytes_of(sendcount, datatype);
    const auto* mine = static_cast<const char*>(sendbuff);
    auto* all = static_cast<char*>(recvbuff);
    require(mine == all + self->rank * bytes || mine + bytes <= all || mine >= all + self->ranks * bytes,
            "in place, a rank sends from its own offset");
    for (int peer = 0; peer < self->ranks; ++peer) {
      add_transfer(comm, stream, Label::gather, peer, mine, nullptr, bytes);
      add_transfer(comm, stream, Label::gather, peer, nullptr, all + peer * bytes, bytes);
    }
    return end_group();
  });
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return api(__func__, [&] {
    require(group_depth > 0, "outside a group, ranks that all send first wait for one another");
    add_transfer(comm, stream, Label::point_to_point, peer, sendbuff, nullptr, bytes_of(count, datatype));
  });
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return api(__func__, [&] {
    add_transfer(comm, stream, Label::point_to_point, peer, nullptr, recvbuff, bytes_of(count, datatype));
    return end_group();
  });
}
