// The cpu back end, with memory that shows a kernel's strays.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "engine/cpu/cpu_backend.h"
#include "engine/host_backend.h"

namespace tacit::testing {

// Each allocation starts out as NaNs, and lies between pages that fault. The few bytes that aligning it leaves
// before the last page are NaNs too, and must still be when it is freed.
class GuardedBackend final : public HostBackend {
 public:
  GuardedBackend(Communicator& communicator, const BackendOptions& options)
      : HostBackend(communicator), inner_(make_cpu_backend(communicator, options)) {}

  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  bool has_cpu_kernels() const override { return true; }
  int64_t packed_words(const op::PackWeights& op) const override { return inner_->packed_words(op); }
  bool supports(DType precision) const override { return inner_->supports(precision); }
  DType best_precision() const override { return inner_->best_precision(); }
  Kernel lower(const Op& op) override { return inner_->lower(op); }

  Buffer allocate(size_t bytes) override {
    const size_t page = getpagesize(), usable = round_up(bytes, page), mapped = usable + 2 * page;
    void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();  // NOLINT(performance-no-int-to-ptr): in the macro.
    std::byte *start = static_cast<std::byte*>(mapping) + page, *end = start + usable;
    mprotect(start, usable, PROT_READ | PROT_WRITE);
    std::fill(start, end, rubbish);
    return {end - round_up(bytes, 64), [=, this](std::byte* data) {
              const auto untouched = [](std::byte byte) { return byte == rubbish; };
              if (!std::all_of(start, data, untouched) || !std::all_of(data + bytes, end, untouched)) ++overruns_;
              munmap(mapping, mapped);
            }};
  }

  // Among the allocations that have been freed.
  int overruns() const { return overruns_; }

 private:
  static constexpr std::byte rubbish{0xff};

  std::unique_ptr<Backend> inner_;
  int overruns_ = 0;
};

}  // namespace tacit::testing
