#include "engine/reference/reference_backend.h"

#include <stdexcept>

#include "engine/host_backend.h"

namespace tacit {
namespace {

class ReferenceBackend final : public HostBackend {
 public:
  using HostBackend::HostBackend;

  std::string name() const override { return "reference"; }
  std::string description() const override { return "plain loops in double precision"; }
  bool supports(DType precision) const override { return is_floating(precision); }
  DType best_precision() const override { return DType::f32; }
  DType storage(DType dtype) const override { return is_floating(dtype) ? DType::f64 : dtype; }

  Kernel lower(const Op& op) override {
    return std::visit(
        [&]<class T>(const T& /*typed*/) -> Kernel {
          if constexpr (Collective<T>) {
            return lower_collective(op);
          } else if constexpr (GpuFusion<T> || CpuFusion<T>) {
            throw std::logic_error("an op that was fused for one device has no reference kernel");
          } else {
            return {.run = [](const Op& bound, void* /*scratch*/) { reference::run(std::get<T>(bound)); }};
          }
        },
        op);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(Communicator& communicator) {
  return std::make_unique<ReferenceBackend>(communicator);
}

}  // namespace tacit
