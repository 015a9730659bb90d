#include "engine/host_backend.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <new>
#include <stdexcept>

#include "engine/host_memory.h"

namespace tacit {
namespace {

// GCC 12's ranges::copy would go byte by byte.
void copy_bytes(std::span<const std::byte> from, std::byte* to) { std::copy_n(from.data(), from.size(), to); }

// Runs the steps during `launch`, and keeps the outputs until they are collected.
class HostExecutable final : public Executable {
 public:
  explicit HostExecutable(Schedule schedule) : schedule_(std::move(schedule)) {
    for (auto& slot : slots_) {
      for (const auto& output : schedule_.outputs) slot.emplace_back(output.size());
    }
  }

  void launch(std::span<const std::span<const std::byte>> feeds) override {
    for (size_t i = 0; i < feeds.size(); ++i) copy_bytes(feeds[i], schedule_.inputs[i].data());
    for (const Schedule::Step& step : schedule_.steps) {
      if (!step.once || launched_ == 0) step.kernel.run(step.op, step.scratch);
    }
    auto& slot = slots_[launched_++ % slots_.size()];
    for (size_t i = 0; i < slot.size(); ++i) copy_bytes(schedule_.outputs[i], slot[i].data());
  }

  void collect(std::span<const std::span<std::byte>> results) override {
    const auto& slot = slots_[collected_++ % slots_.size()];
    for (size_t i = 0; i < slot.size(); ++i) copy_bytes(slot[i], results[i].data());
  }

 private:
  Schedule schedule_;
  std::array<std::vector<std::vector<std::byte>>, 2> slots_;
  size_t launched_ = 0, collected_ = 0;
};

template <class T>
Kernel kernel_of(std::function<void(const T&)> run) {
  return {.run = [run = std::move(run)](const Op& op, void* /*scratch*/) { run(std::get<T>(op)); }};
}

std::vector<int64_t> in_bytes(std::vector<int64_t> counts, DType dtype) {
  for (int64_t& count : counts) count *= static_cast<int64_t>(size_of(dtype));
  return counts;
}

}  // namespace

size_t HostBackend::free_bytes() const { return available_host_bytes(communicator_.local_ranks().count); }

Buffer HostBackend::allocate(size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  const std::align_val_t alignment{bytes >= huge_page ? huge_page : 256};
  auto* memory = static_cast<std::byte*>(::operator new(bytes, alignment));
  prefer_huge_pages(memory, bytes);
  return {memory, [alignment](std::byte* pointer) { ::operator delete(pointer, alignment); }};
}

void HostBackend::upload(std::byte* device, std::span<const std::byte> host) { copy_bytes(host, device); }

void HostBackend::download(std::span<std::byte> host, const std::byte* device) {
  copy_bytes({device, host.size()}, host.data());
}

std::unique_ptr<Executable> HostBackend::load(Schedule schedule) {
#ifdef __GLIBC__
  malloc_trim(0);  // Or the freed arrays that filled the state may stay resident beside the arena.
#endif
  return std::make_unique<HostExecutable>(std::move(schedule));
}

Kernel HostBackend::lower_collective(const Op& op) {
  Communicator* ranks = &communicator_;
  if (std::holds_alternative<op::AllReduce>(op)) {
    return kernel_of<op::AllReduce>([ranks](const op::AllReduce& sum) {
      ranks->start_sum(sum.x.data, sum.count, sum.x.dtype);
      if (!sum.background) ranks->wait();
    });
  }
  if (std::holds_alternative<op::AwaitCollectives>(op)) {
    return kernel_of<op::AwaitCollectives>([ranks](const op::AwaitCollectives& /*op*/) { ranks->wait(); });
  }
  if (std::holds_alternative<op::AllGather>(op)) {
    return kernel_of<op::AllGather>([ranks](const op::AllGather& gather) {
      ranks->all_gather({gather.x.as<std::byte>(), gather.count * size_of(gather.x.dtype)}, gather.y.as<std::byte>());
    });
  }
  const auto& sizes = std::get<op::AllToAll>(op);
  return kernel_of<op::AllToAll>([ranks, send = in_bytes(sizes.send_counts, sizes.x.dtype),
                                  receive = in_bytes(sizes.receive_counts, sizes.x.dtype)](const op::AllToAll& swap) {
    ranks->all_to_all(swap.x.as<std::byte>(), send, swap.y.as<std::byte>(), receive);
  });
}

}  // namespace tacit
