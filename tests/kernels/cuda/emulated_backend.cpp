#include "emulated_backend.h"

#include <cstring>

#include "engine/array.h"
#include "engine/host_backend.h"
#include "kernels/cuda/launch.h"

namespace tacit {
namespace {

// The element counts of two factors and their product.
using Counts = std::array<int64_t, 3>;

// Of x, w and y.
Counts conv_counts(const op::Window& w, int64_t filters) {
  return {w.batch * w.height * w.width * w.channels, filters * w.size * w.size * w.channels,
          w.batch * w.out_height * w.out_width * filters};
}

Counts counts_of(const op::Matmul& op) { return {op.m * op.k, op.k * op.n, op.m * op.n}; }
Counts counts_of(const op::Conv& op) { return conv_counts(op.window, op.filters); }

Counts counts_of(const op::ConvDataGrad& op) {
  const auto [x, w, y] = conv_counts(op.window, op.filters);
  return {y, w, x};
}

Counts counts_of(const op::ConvWeightGrad& op) {
  const auto [x, w, y] = conv_counts(op.window, op.filters);
  return {y, x, w};
}

template <class Product>
void run_in_double(Product op) {
  const Counts counts = counts_of(op);
  std::vector<double> a(counts[0]), b(counts[1]), y(counts[2]);
  auto [left, right, result] = op.operands();
  const Operand target = result;
  convert(left.data, left.dtype, a.data(), DType::f64, counts[0]);
  convert(right.data, right.dtype, b.data(), DType::f64, counts[1]);
  left = In{{a.data(), DType::f64}};
  right = In{{b.data(), DType::f64}};
  result = Out{{y.data(), DType::f64}};
  reference::run(op);
  convert(y.data(), DType::f64, target.data, target.dtype, counts[2]);
}

void run_in_double(const op::BiasedMatmul& op) {
  const int64_t n = op.product.n;
  const Out target = op.product.y;
  std::vector<double> y(op.product.m * n);
  op::Matmul product = op.product;
  product.y = Out{{y.data(), DType::f64}};
  run_in_double(product);
  const auto* first = op.bias.as<float>();
  const auto bias = Array::of({n}, std::vector(first, first + n)).as(target.dtype).values<double>();
  for (size_t i = 0; i < y.size(); ++i) y[i] += bias[i % n];
  convert(y.data(), DType::f64, target.data, target.dtype, std::ssize(y));
}

class EmulatedBackend final : public HostBackend {
 public:
  EmulatedBackend(Communicator& communicator, const cuda::DeviceTraits& device, bool merged_sums)
      : HostBackend(communicator), device_(device), arrivals_(merged_sums ? device.split_blocks() : 0) {}

  std::string name() const override { return "cuda"; }
  std::string description() const override { return "CUDA kernels in the emulator"; }
  bool has_gpu_kernels() const override { return true; }
  bool supports(DType precision) const override { return is_floating(precision) && precision != DType::f64; }
  DType best_precision() const override { return DType::bf16; }

  Buffer allocate(size_t bytes) override {
    Buffer buffer = HostBackend::allocate(bytes);
    std::memset(buffer.get(), 0xff, bytes);
    return buffer;
  }

  Kernel lower(const Op& op) override {
    return std::visit(
        [&]<class T>(const T& typed) -> Kernel {
          if constexpr (Collective<T>) {
            return lower_collective(op);
          } else if constexpr (CpuFusion<T>) {
            throw std::logic_error("an op that was fused for a CPU has no CUDA kernel");
          } else if constexpr (cuda::HasKernel<T>) {
            return {cuda::scratch_bytes(typed, device_), [this](const Op& placed, void* scratch) {
                      cuda::run(std::get<T>(placed),
                                {nullptr, scratch, device_, arrivals_.empty() ? nullptr : arrivals_.data()});
                    }};
          } else {
            return {.run = [](const Op& placed, void* /*scratch*/) { run_in_double(std::get<T>(placed)); }};
          }
        },
        op);
  }

 private:
  cuda::DeviceTraits device_;
  std::vector<uint32_t> arrivals_;
};

}  // namespace

std::unique_ptr<Backend> make_emulated_backend(Communicator& communicator, const cuda::DeviceTraits& device,
                                               bool merged_sums) {
  return std::make_unique<EmulatedBackend>(communicator, device, merged_sums);
}

}  // namespace tacit
