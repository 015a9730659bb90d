#include "engine/cuda/backend.h"

#include <fmt/core.h>

#include "engine/cuda/conv_planner.h"
#include "engine/cuda/convolution.h"
#include "engine/cuda/device.h"
#include "engine/cuda/executable.h"
#include "engine/cuda/matmul.h"
#include "engine/devices.h"
#include "kernels/cuda/launch.h"

namespace tacit::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(Communicator& communicator, const Gpu& gpu, const BackendOptions& options, cudaStream_t stream)
      : device_(communicator, gpu, options, stream),
        convolutions_(device_, options),
        matmuls_(device_),
        graphs_(options.graphs) {}

  void greet_peers() { device_.greet_peers(); }

  std::string name() const override { return "cuda"; }

  std::string description() const override {
    const Gpu& gpu = device_.gpu();
    const size_t cudnn = cudnnGetVersion();
    return fmt::format("{} (GPU {}, sm_{}, {} GiB), cuDNN {}.{}", gpu.properties.name, gpu.index,
                       gpu.compute_capability(), gpu.properties.totalGlobalMem >> 30, cudnn / 10000, cudnn / 100 % 100);
  }

  std::string caveat() const override { return device_.gpu().caveat; }

  bool supports(DType precision) const override {
    return precision == DType::f32 || precision == DType::f16 || precision == best_precision();
  }

  DType best_precision() const override { return device_.gpu().compute_capability() >= 80 ? DType::bf16 : DType::f16; }

  size_t free_bytes() const override {
    device_.make_current();
    return device_.free_bytes();
  }

  Buffer allocate(size_t bytes) override {
    device_.make_current();
    return device_.allocate(bytes);
  }

  Buffer allocate_feed(size_t bytes) override {
    device_.make_current();
    return device_.allocate_feed(bytes);
  }

  void upload(std::byte* device, std::span<const std::byte> host) override {
    copy_and_wait(device, host.data(), host.size(), cudaMemcpyHostToDevice);
  }

  void download(std::span<std::byte> host, const std::byte* device) override {
    copy_and_wait(host.data(), device, host.size(), cudaMemcpyDeviceToHost);
  }

  Kernel lower(const Op& op) override {
    device_.make_current();
    return std::visit([this](const auto& each) { return lower_one(each); }, op);
  }

  std::unique_ptr<Executable> load(Schedule schedule) override {
    device_.make_current();
    return make_executable(device_, std::move(schedule), graphs_);
  }

  TuningRecord tuning() const override { return convolutions_.tuning(); }

 private:
  void copy_and_wait(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    device_.make_current();
    device_.finish();  // A copy of pageable memory would wait for this too, but with no deadline.
    copy(to, from, bytes, kind, device_.stream());
    device_.finish();
  }

  template <HasKernel T>
  Kernel lower_one(const T& op) {
    return {scratch_bytes(op, device_.traits()),
            [this](const Op& placed, void* scratch) { run(std::get<T>(placed), device_.launch(scratch)); }};
  }

  template <Convolution T>
  Kernel lower_one(const T& op) {
    return lower_convolution(device_, convolutions_, op);
  }

  Kernel lower_one(const op::Matmul& op) { return matmuls_.lower(op); }
  Kernel lower_one(const op::BiasedMatmul& op) { return matmuls_.lower(op); }

  template <CpuFusion T>
  Kernel lower_one(const T& /*op*/) {
    throw std::logic_error("an op that was fused for a CPU has no CUDA kernel");
  }

  template <Collective T>
  Kernel lower_one(const T& /*op*/) {
    return {0, [&nccl = device_.collectives()](const Op& placed, void* /*scratch*/) { nccl.run(std::get<T>(placed)); }};
  }

  Kernel lower_one(const op::AwaitCollectives& /*op*/) {
    return {0, [this](const Op& /*placed*/, void* /*scratch*/) { device_.join_collectives(); }};
  }

  Device device_;
  ConvPlanner convolutions_;
  Matmuls matmuls_;
  bool graphs_;
};

void check_settings(const Gpu& gpu, const BackendOptions& options) {
  read_deadline();
  const SkippedEngines parsed;
  if (!options.tf32 || gpu.compute_capability() >= 80) return;
  throw InputError(fmt::format("--precision tf32 needs compute capability 8.0, and {} has {}.{}. Use --precision fp16.",
                               gpu.properties.name, gpu.properties.major, gpu.properties.minor));
}

}  // namespace

// The ranks agree after each stage, so that none enters NCCL without the others.
std::unique_ptr<Backend> make_backend(Communicator& communicator, const BackendOptions& options, void* stream) {
  const Gpu gpu = choose_gpu(communicator, options.device);
  if (const auto refusal = first_refusal(communicator, [&] { check_settings(gpu, options); }))
    throw BadGpuSetting(*refusal);
  std::unique_ptr<CudaBackend> backend;
  const auto open = [&] {
    backend = std::make_unique<CudaBackend>(communicator, gpu, options, static_cast<cudaStream_t>(stream));
  };
  if (const auto refusal = first_refusal(communicator, open)) throw InputError(*refusal);
  if (communicator.ranks().count > 1) backend->greet_peers();
  return backend;
}

}  // namespace tacit::cuda
