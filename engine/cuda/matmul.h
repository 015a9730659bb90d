// Matrix products, on cuBLASLt.
#pragma once

#include <memory>

#include "engine/backend.h"
#include "engine/cuda/device.h"

struct cublasLtContext;

namespace tacit::cuda {

class Matmuls {
 public:
  explicit Matmuls(Device& device);

  Kernel lower(const op::Matmul& op);
  Kernel lower(const op::BiasedMatmul& op);

 private:
  struct Plan;
  std::shared_ptr<Plan> make_plan(const op::Matmul& op, bool biased) const;
  void multiply(const Plan& plan, const op::Matmul& op, void* workspace) const;

  Device& device_;
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace tacit::cuda
