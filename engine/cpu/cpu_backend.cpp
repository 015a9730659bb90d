#include "engine/cpu/cpu_backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "engine/cpu/algorithms.h"
#include "engine/cpu/onednn.h"
#include "engine/cpu/widen.h"
#include "engine/host_backend.h"
#include "kernels/cpu/dot_products.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packed_products.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/threads.h"

namespace tacit {
namespace {

template <class Algorithm, class T>
Kernel own_kernel(const T& op) {
  return {Algorithm::scratch_bytes(op),
          [](const Op& placed, void* scratch) { Algorithm::run(std::get<T>(placed), scratch); }};
}

// It always asks for some scratch, as that is how by_multiplier knows to run.
template <class T>
Kernel packed_kernel(const T& op, const cpu::Multiplier& multiplier) {
  return {
      std::max<size_t>(cpu::by_multiplier(op, multiplier, nullptr), 1),
      [&multiplier](const Op& placed, void* scratch) { cpu::by_multiplier(std::get<T>(placed), multiplier, scratch); }};
}

// In bf16, oneDNN 2.6 gives wrong numbers or reads past the end for some ragged channel counts, and for windows that
// are larger than the image. Those shapes run in fp32.
template <class T>
bool is_regular(const T& op) {
  if constexpr (std::same_as<T, op::Matmul>) {
    return op.m % 2 == 0 && op.n % 2 == 0 && op.k % 2 == 0;
  } else {
    const op::Window& w = op.window;
    const bool stem = w.channels == 3 && w.size > 1 && !std::same_as<T, op::ConvDataGrad>;
    return op.filters % 16 == 0 && (w.channels % 16 == 0 || stem) && w.size <= std::min(w.height, w.width);
  }
}

// As the tokens of an odd number of images have.
bool has_odd_row(op::Matmul op) { return op.a.dtype == DType::bf16 && !op.transpose_a && --op.m > 0 && is_regular(op); }

// Rows `first` to `first + count` of the product.
op::Matmul some_rows(op::Matmul op, int64_t first, int64_t count) {
  op.m = count;
  if (op.a.data != nullptr) {
    op.a.data = static_cast<std::byte*>(op.a.data) + first * op.k * size_of(op.a.dtype);
    op.y.data = op.y.as<std::byte>() + first * op.n * size_of(op.y.dtype);
  }
  return op;
}

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(Communicator& communicator, const BackendOptions& options)
      : HostBackend(communicator),
        threads_(options.threads),
        measure_(options.measure),
        tuning_(options.tuning),
        native_bf16_(cpu::has_bf16_products() && cpu::OneDnn::has_bf16()) {
    if (threads_ < 1) throw std::invalid_argument(fmt::format("The cpu back end needs a thread, not {}", threads_));
  }

  std::string name() const override { return "cpu"; }

  std::string description() const override {
    return fmt::format("{}{}, {} thread{}", cpu::instruction_set(), native_bf16_ ? " with BF16" : "", threads_,
                       threads_ == 1 ? "" : "s");
  }

  bool has_cpu_kernels() const override { return true; }
  bool supports(DType precision) const override { return precision == DType::f32 || precision == DType::bf16; }
  DType best_precision() const override { return cpu::has_quick_integers() ? DType::bf16 : DType::f32; }

  int64_t packed_words(const op::PackWeights& op) const override {
    if (op.w.dtype == DType::bf16 && native_bf16_ && !op.eight_bits) return 0;
    return cpu::packed_words(cpu::multiplier_for(op.w.dtype, op.eight_bits), op.inputs, op.outputs);
  }

  Kernel lower(const Op& op) override {
    for_each_operand(op, [&](const Operand& operand, Access /*access*/) {
      if (!is_floating(operand.dtype) || supports(operand.dtype)) return;
      throw std::invalid_argument(
          fmt::format("{}: the cpu back end takes fp32 and bf16, not {}", name_of(op), name_of(operand.dtype)));
    });
    const cpu::ThreadScope scope(threads_);
    Kernel kernel = std::visit([&](const auto& each) { return kernel_for(each); }, op);
    kernel.run = [threads = threads_, run = std::move(kernel.run)](const Op& placed, void* scratch) {
      const cpu::ThreadScope scope(threads);
      run(placed, scratch);
    };
    return kernel;
  }

  TuningRecord tuning() const override { return tuning_; }

 private:
  template <class T>
  Kernel kernel_for(const T& op) {
    if constexpr (Collective<T>) {
      return lower_collective(op);
    } else if constexpr (GpuFusion<T>) {
      throw std::logic_error("an op that was fused for a GPU has no CPU kernel");
    } else if constexpr (std::same_as<T, op::ConvMoments>) {
      return with_moments(op);
    } else if constexpr (CpuFusion<T>) {
      return packed_kernel(op, cpu::multiplier_for(std::get<0>(T(op).operands()).dtype, op.eight_bits));
    } else if constexpr (std::same_as<T, op::Matmul>) {
      if (is_worth_packing(op)) return packed_kernel(op, cpu::multiplier_for(op.a.dtype));
      if (cpu::DotProducts::suits(op)) return own_kernel<cpu::DotProducts>(op);
      return has_odd_row(op) ? in_even_rows(op) : by_onednn(op);
    } else if constexpr (std::convertible_to<T, cpu::ConvPass>) {
      const std::string_view algorithm = choose_algorithm(op);
      Kernel kernel = convolution(op, algorithm);
      kernel.algorithm = algorithm;
      return kernel;
    } else {
      return {cpu::scratch_bytes(op), [](const Op& placed, void* scratch) { cpu::run(std::get<T>(placed), scratch); }};
    }
  }

  // In fp32, only a long sum over rows is, such as the weight gradient of a layer on tokens.
  bool is_worth_packing(const op::Matmul& op) const {
    if (op.transpose_a && (op.transpose_b || op.y.dtype != DType::f32)) return false;
    return op.a.dtype == DType::bf16 ? !native_bf16_ : op.transpose_a && op.n % 16 == 0 && op.k >= 128;
  }

  template <class T>
  Kernel by_onednn(T op) {
    if (std::get<0>(op.operands()).dtype == DType::f32 || (native_bf16_ && is_regular(op))) return onednn_.lower(op);
    return cpu::widened(op, [&](const T& wide) { return onednn_.lower(wide); });
  }

  // All rows but the last, and then the last two.
  Kernel in_even_rows(const op::Matmul& op) {
    const Kernel most = by_onednn(some_rows(op, 0, op.m - 1)), last = by_onednn(some_rows(op, op.m - 2, 2));
    return {std::max(most.scratch_bytes, last.scratch_bytes), [most, last](const Op& placed, void* scratch) {
              const auto& whole = std::get<op::Matmul>(placed);
              most.run(some_rows(whole, 0, whole.m - 1), scratch);
              last.run(some_rows(whole, whole.m - 2, 2), scratch);
            }};
  }

  template <class T>
  Kernel convolution(const T& op, std::string_view algorithm) {
    if (algorithm == cpu::winograd) return own_kernel<cpu::Winograd>(op);
    if (algorithm == cpu::integer_winograd) return own_kernel<cpu::IntegerWinograd>(op);
    if (algorithm == cpu::packed) return packed_kernel(op, cpu::multiplier_for(cpu::shape_of(op).dtype));
    if (algorithm == cpu::onednn) return by_onednn(op);
    if (cpu::shape_of(op).dtype == DType::f32 || cpu::has_bf16_products()) return own_kernel<cpu::Direct>(op);
    return cpu::widened(op, own_kernel<cpu::Direct, T>);
  }

  // Only the packed algorithm has its sums at hand, and short segments would be too small as products.
  Kernel with_moments(const op::ConvMoments& op) {
    const std::string_view algorithm = choose_algorithm(op.conv);
    const auto moments_of = [](const op::ConvMoments& of) {
      return op::BatchNormMoments{of.segments, {of.conv.y}, of.moments};
    };
    Kernel kernel;
    if (algorithm == cpu::packed && op.segments.rows >= 1024) {
      kernel = packed_kernel(op, cpu::multiplier_for(op.conv.x.dtype));
    } else {
      const Kernel conv = convolution(op.conv, algorithm);
      kernel.scratch_bytes = std::max(conv.scratch_bytes, cpu::scratch_bytes(moments_of(op)));
      kernel.run = [conv, moments_of](const Op& placed, void* scratch) {
        const auto& both = std::get<op::ConvMoments>(placed);
        conv.run(both.conv, scratch);
        cpu::run(moments_of(both), scratch);
      };
    }
    kernel.algorithm = algorithm;
    return kernel;
  }

  // A recorded choice that this CPU cannot run, having been made on another, is set aside.
  template <class T>
  std::string_view choose_algorithm(const T& op) {
    const std::vector<std::string_view> algorithms = cpu::algorithms_for(op);
    const std::string problem = cpu::problem_name(op);
    if (tuning_.contains(problem)) {
      const auto recorded = std::ranges::find(algorithms, tuning_.at(problem));
      if (recorded != algorithms.end()) return *recorded;
    }
    if (!measure_) return algorithms.front();
    std::vector<double> seconds(algorithms.size());
    std::ranges::transform(algorithms, seconds.begin(), [&](auto each) { return time(op, convolution(op, each)); });
    const std::string_view fastest = algorithms[std::ranges::min_element(seconds) - seconds.begin()];
    tuning_[problem] = fastest;
    return fastest;
  }

  // The best of three runs on zeros, in seconds.
  template <class T>
  double time(T op, const Kernel& kernel) {
    const auto counts = cpu::operand_counts(op);
    std::vector<Buffer> buffers;
    for (Operand* operand : cpu::operand_list(op)) {
      const size_t bytes = counts[buffers.size()] * size_of(operand->dtype);
      operand->data = buffers.emplace_back(allocate(bytes)).get();
      std::fill_n(buffers.back().get(), bytes, std::byte{0});
    }
    const Buffer scratch = allocate(kernel.scratch_bytes);
    auto best = std::chrono::duration<double>::max();
    for (int run = 0; run < 3; ++run) {
      const auto start = std::chrono::steady_clock::now();
      kernel.run(op, scratch.get());
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  }

  int threads_;
  bool measure_;
  TuningRecord tuning_;
  bool native_bf16_;
  cpu::OneDnn onednn_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(Communicator& communicator, const BackendOptions& options) {
  return std::make_unique<CpuBackend>(communicator, options);
}

}  // namespace tacit
