// The kernels that tacit.torch calls.
#include "python/bindings.h"
#include "python/gate.h"

namespace tacit::python {
namespace {

// What becomes any pointer.
struct Address {
  uintptr_t value;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(value);  // NOLINT(performance-no-int-to-ptr)
  }
};

Address field_of(uintptr_t address) { return {address}; }
template <class T>
T field_of(T number) {
  return number;
}

// name(device, the op's members in their order...), with arrays as addresses.
template <class Op, class... Members>
void bind_kernel(nb::module_& module, const char* name) {
  module.def(
      name, [](const kernels::Device& device, Members... members) { kernels::run(Op{field_of(members)...}, device); },
      nb::call_guard<GilReleased>());
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<kernels::Device>(module, "Device")
      .def("__init__", [](kernels::Device* device, int gpu, uintptr_t stream, int threads) {
        new (device) kernels::Device{gpu, Address{stream}, threads};
      });
  nb::enum_<kernels::Precision>(module, "Precision")
      .value("fp32", kernels::Precision::fp32)
      .value("bf16", kernels::Precision::bf16)
      .value("fp16", kernels::Precision::fp16);
  module.def("info_nce_scratch_bytes",
             [](const kernels::Device& device, int64_t rows, int64_t width, int64_t keys, kernels::Precision queue) {
               return scratch_bytes(kernels::InfoNce{rows, width, keys, 1, nullptr, nullptr, nullptr, queue}, device);
             });
  using N = int64_t;
  using A = uintptr_t;
  bind_kernel<kernels::L2Normalize, N, N, A, A, A>(module, "l2_normalize");
  bind_kernel<kernels::L2NormalizeBackward, N, N, A, A, A, A>(module, "l2_normalize_backward");
  bind_kernel<kernels::InfoNce, N, N, N, double, A, A, A, kernels::Precision, A, A, A, A>(module, "info_nce");
  bind_kernel<kernels::SoftAssign, N, N, N, double, double, A, A, A, A, A>(module, "soft_assign");
  bind_kernel<kernels::SoftAssignBackward, N, N, N, double, double, A, A, A, A, A, A>(module, "soft_assign_backward");
  bind_kernel<kernels::Sharpen, N, N, double, A, A>(module, "sharpen");
  bind_kernel<kernels::SharpenBackward, N, N, double, A, A, A, A>(module, "sharpen_backward");
  bind_kernel<kernels::CrossEntropy, N, N, A, A, A>(module, "cross_entropy");
  bind_kernel<kernels::CrossEntropyBackward, N, N, A, A, A, A>(module, "cross_entropy_backward");
}

}  // namespace tacit::python
