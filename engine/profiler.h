// Times each node of a program.
#pragma once

#include <deque>

#include "engine/backend.h"

namespace tacit {

// Stands in for a back end, for one program, and reads the clock around each of its kernels. That times the kernels
// only where the back end is not asynchronous. Other programs, which use the back end itself, pay nothing.
class Profiler final : public Backend {
 public:
  // Seconds since the program was loaded.
  struct Span {
    double begin, end;
  };
  using Run = std::vector<Span>;  // One for each node.

  Profiler(Backend& backend, size_t runs_kept) : backend_(backend), runs_kept_(runs_kept) {}

  // The latest, oldest first. The very first, which also maps the memory, is kept only while there is no other.
  const std::deque<Run>& runs() const { return runs_; }

  std::unique_ptr<Executable> load(Schedule schedule) override;

  std::string name() const override { return backend_.name(); }
  std::string description() const override { return backend_.description(); }
  bool asynchronous() const override { return backend_.asynchronous(); }
  bool has_cpu_kernels() const override { return backend_.has_cpu_kernels(); }
  int64_t packed_words(const op::PackWeights& op) const override { return backend_.packed_words(op); }
  bool supports(DType precision) const override { return backend_.supports(precision); }
  DType best_precision() const override { return backend_.best_precision(); }
  DType storage(DType dtype) const override { return backend_.storage(dtype); }
  size_t free_bytes() const override { return backend_.free_bytes(); }
  Buffer allocate(size_t bytes) override { return backend_.allocate(bytes); }
  void upload(std::byte* device, std::span<const std::byte> host) override { backend_.upload(device, host); }
  void download(std::span<std::byte> host, const std::byte* device) override { backend_.download(host, device); }
  Kernel lower(const Op& op) override { return backend_.lower(op); }
  TuningRecord tuning() const override { return backend_.tuning(); }

 private:
  void finish_run();

  Backend& backend_;
  size_t runs_kept_, runs_finished_ = 0;
  Run current_;
  std::deque<Run> runs_;
};

}  // namespace tacit
