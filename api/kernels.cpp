#include "tacit/kernels.h"

#include <fmt/core.h>

#include <cmath>

#include "api/host.h"
#include "engine/devices.h"
#include "kernels/cpu/threads.h"
#include "kernels/ops/contrastive.h"
#include "kernels/ops/soft_labels.h"

namespace tacit::v2::kernels {
namespace {

// Checks the arguments of one call as it turns them into an op's, and then runs that op.
class Call {
 public:
  explicit Call(const Device& device) : device_(device) {
    require_argument(device.gpu >= -1, "device.gpu", "must be a GPU's index, or -1 for the CPU");
    require_argument(device.threads >= 1 && device.threads <= 4096, "device.threads", "must be from 1 to 4096");
    if (device.gpu >= 0) cuda_ = &load_cuda_kernels();
  }

  static int64_t size(int64_t value, const char* name) {
    require_argument(value >= 1 && value <= INT32_MAX, name, "must be from 1 to 2^31 - 1");
    return value;
  }

  static double temperature(double value) {
    require_argument(std::isfinite(value) && value >= 1e-4, "temperature", "must be a number of at least 0.0001");
    return value;
  }

  template <class T>
  static op::SoftAssignParams votes(const T& op) {
    require_argument(op.smoothing >= 0 && op.smoothing <= 1, "smoothing", "must be from 0 to 1");
    return {size(op.rows, "rows"),
            size(op.supports, "supports"),
            size(op.classes, "classes"),
            temperature(op.temperature),
            op.smoothing,
            -1};
  }

  Operand operand(const void* data, const char* name, DType dtype, uintptr_t alignment = 64) const {
    require_argument(data != nullptr, name, "is null");
    if (reinterpret_cast<uintptr_t>(data) % alignment != 0) {
      throw std::invalid_argument(fmt::format("{} must be aligned to {} bytes.", name, alignment));
    }
    if (cuda_ != nullptr && !cuda_->reaches(device_.gpu, data)) {
      throw std::invalid_argument(fmt::format("{} is not in the memory of GPU {}.", name, device_.gpu));
    }
    return {const_cast<void*>(data), dtype};
  }
  template <class T>
  In in(const T* data, const char* name) const {
    return {operand(data, name, dtype_of<T>)};
  }
  OptionalOut out(float* data, const char* name) const { return {{operand(data, name, DType::f32)}}; }

  size_t scratch_bytes(const op::InfoNce& op) const {
    if (cuda_ != nullptr) return cuda_->scratch_bytes(op, device_.gpu);
    const cpu::ThreadScope threads(device_.threads);
    return cpu::scratch_bytes(op);
  }

  template <class T>
  void run(const T& op, void* scratch = nullptr) const {
    if (cuda_ != nullptr) return cuda_->run(op, device_.gpu, device_.cuda_stream, scratch);
    const cpu::ThreadScope threads(device_.threads);
    // Only the CPU needs any for the other ops, and there it is cheap to get.
    struct alignas(256) Block {};
    std::vector<Block> own(scratch == nullptr ? cpu::scratch_bytes(op) / sizeof(Block) + 1 : 0);
    cpu::run(op, scratch != nullptr ? scratch : own.data());
  }

 private:
  Device device_;
  const LoneKernels* cuda_ = nullptr;
};

op::InfoNce without_pointers(const InfoNce& op, const Device& device) {
  const Precision precision = op.queue_precision;
  require_argument(
      precision == Precision::fp32 || precision == Precision::bf16 || (precision == Precision::fp16 && device.gpu >= 0),
      "queue_precision", "must be fp32, bf16 or, on a GPU, fp16");
  op::InfoNce sized{Call::size(op.rows, "rows"), Call::size(op.width, "width"), Call::size(op.keys, "keys"),
                    Call::temperature(op.temperature)};
  std::apply([](auto&... operand) { ((operand.dtype = DType::f32), ...); }, sized.operands());
  if (precision != Precision::fp32) sized.queue.dtype = precision == Precision::bf16 ? DType::bf16 : DType::f16;
  return sized;
}

}  // namespace

void run(const L2Normalize& op, const Device& device) {
  const Call call(device);
  call.run(op::L2Normalize{Call::size(op.rows, "rows"), Call::size(op.width, "width"), call.in(op.x, "x"),
                           call.out(op.y, "y"), call.out(op.inverse_norm, "inverse_norm")});
}

void run(const L2NormalizeBackward& op, const Device& device) {
  const Call call(device);
  call.run(op::L2NormalizeGrad{Call::size(op.rows, "rows"), Call::size(op.width, "width"), call.in(op.dy, "dy"),
                               call.in(op.y, "y"), call.in(op.inverse_norm, "inverse_norm"), call.out(op.dx, "dx")});
}

size_t scratch_bytes(const InfoNce& op, const Device& device) {
  return Call(device).scratch_bytes(without_pointers(op, device));
}

void run(const InfoNce& op, const Device& device) {
  const Call call(device);
  op::InfoNce placed = without_pointers(op, device);
  placed.q = call.in(op.q, "q");
  placed.k = call.in(op.k, "k");
  placed.queue = {call.operand(op.queue, "queue", placed.queue.dtype)};
  placed.loss = call.out(op.loss, "loss");
  placed.correct = call.out(op.correct, "correct");
  placed.dq = call.out(op.dq, "dq");
  if (call.scratch_bytes(placed) > 0) call.operand(op.scratch, "scratch", DType::u8, 256);
  call.run(placed, op.scratch);
}

void run(const SoftAssign& op, const Device& device) {
  const Call call(device);
  call.run(op::SoftAssign{Call::votes(op), call.in(op.cosines, "cosines"), call.in(op.members, "members"),
                          call.in(op.starts, "starts"), call.out(op.p, "p"), call.out(op.saved, "saved")});
}

void run(const SoftAssignBackward& op, const Device& device) {
  const Call call(device);
  call.run(op::SoftAssignGrad{Call::votes(op), call.in(op.dp, "dp"), call.in(op.p, "p"), call.in(op.cosines, "cosines"),
                              call.in(op.saved, "saved"), call.in(op.labels, "labels"),
                              call.out(op.dcosines, "dcosines")});
}

void run(const Sharpen& op, const Device& device) {
  const Call call(device);
  call.run(op::Sharpen{Call::size(op.rows, "rows"), Call::size(op.classes, "classes"),
                       Call::temperature(op.temperature), call.in(op.p, "p"), call.out(op.q, "q")});
}

void run(const SharpenBackward& op, const Device& device) {
  const Call call(device);
  call.run(op::SharpenGrad{Call::size(op.rows, "rows"), Call::size(op.classes, "classes"),
                           Call::temperature(op.temperature), call.in(op.dq, "dq"), call.in(op.q, "q"),
                           call.in(op.p, "p"), call.out(op.dp, "dp")});
}

void run(const CrossEntropy& op, const Device& device) {
  const Call call(device);
  call.run(op::CrossEntropy{Call::size(op.rows, "rows"), Call::size(op.classes, "classes"), call.in(op.p, "p"),
                            call.in(op.targets, "targets"), call.out(op.loss, "loss")});
}

void run(const CrossEntropyBackward& op, const Device& device) {
  const Call call(device);
  call.run(op::CrossEntropyGrad{Call::size(op.rows, "rows"), Call::size(op.classes, "classes"),
                                call.in(op.dloss, "dloss"), call.in(op.p, "p"), call.in(op.targets, "targets"),
                                call.out(op.dp, "dp")});
}

}  // namespace tacit::v2::kernels
