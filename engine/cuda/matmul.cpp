#include "engine/cuda/matmul.h"

#include <cublasLt.h>
#include <fmt/core.h>

#include <stdexcept>

namespace tacit::cuda {
namespace {

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Product = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

void check(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("cuBLASLt failed while {}: {}", doing, cublasLtGetStatusString(status)));
}

// cuBLASLt reads by columns, and so sees a row-major matrix as its transpose.
Layout make_layout(DType dtype, int64_t rows, int64_t columns, bool transposed = false) {
  if (transposed) std::swap(rows, columns);
  const cudaDataType type = dtype == DType::f32 ? CUDA_R_32F : dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, type, columns, rows, columns), "describing a matrix");
  return Layout(layout);
}

template <class T>
void describe(const Product& product, cublasLtMatmulDescAttributes_t which, const T& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some attributes are pointers.
  check(cublasLtMatmulDescSetAttribute(product.get(), which, static_cast<const void*>(&value), sizeof value),
        "describing a product");
}

// y' = b' a', so our b is cuBLASLt's A. CUBLAS_COMPUTE_32F rules out TF32.
Product make_product(const op::Matmul& op, bool tf32, bool biased) {
  cublasLtMatmulDesc_t created = nullptr;
  check(cublasLtMatmulDescCreate(&created, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
        "describing a product");
  Product product(created);
  describe<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSA, op.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  describe<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSB, op.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (biased) {
    describe<uint32_t>(product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic reads only the alignment of the bias's address, which is not known yet.
    describe(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{256});
  }
  return product;
}

Preference make_preference(const DeviceTraits& device) {
  cublasLtMatmulPreference_t created = nullptr;
  check(cublasLtMatmulPreferenceCreate(&created), "stating preferences");
  Preference preference(created);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t which, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(created, which, &value, sizeof value), "stating preferences");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{device.compute_capability >= 90 ? 32U : 4U} << 20);
  // A split sum is finished in fp32, in a fixed order.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                             CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(operand, uint32_t{64});  // All that an Operand promises; the default assumes 256.
  }
  return preference;
}

}  // namespace

struct Matmuls::Plan {
  Product product;
  Layout a, b, y;
  cublasLtMatmulHeuristicResult_t choice{};
};

Matmuls::Matmuls(Device& device) : device_(device) {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "starting");
  handle_.reset(handle, cublasLtDestroy);
}

std::shared_ptr<Matmuls::Plan> Matmuls::make_plan(const op::Matmul& op, bool biased) const {
  const bool tf32 = device_.tf32() && op.a.dtype == DType::f32 && !op.exact;
  auto plan = std::make_shared<Plan>(Plan{.product = make_product(op, tf32, biased),
                                          .a = make_layout(op.a.dtype, op.m, op.k, op.transpose_a),
                                          .b = make_layout(op.b.dtype, op.k, op.n, op.transpose_b),
                                          .y = make_layout(op.y.dtype, op.m, op.n)});
  const std::string doing = fmt::format("planning a {} product of {} x {} x {}", name_of(op.a.dtype), op.m, op.n, op.k);
  int found = 0;
  check(
      cublasLtMatmulAlgoGetHeuristic(handle_.get(), plan->product.get(), plan->b.get(), plan->a.get(), plan->y.get(),
                                     plan->y.get(), make_preference(device_.traits()).get(), 1, &plan->choice, &found),
      doing);
  check(found == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : plan->choice.state, doing);
  return plan;
}

void Matmuls::multiply(const Plan& plan, const op::Matmul& op, void* workspace) const {
  const float one = 1, zero = 0;
  check(cublasLtMatmul(handle_.get(), plan.product.get(), &one, op.b.data, plan.b.get(), op.a.data, plan.a.get(), &zero,
                       op.y.data, plan.y.get(), op.y.data, plan.y.get(), &plan.choice.algo, workspace,
                       plan.choice.workspaceSize, device_.stream().get()),
        "multiplying matrices");
}

Kernel Matmuls::lower(const op::Matmul& op) {
  const auto plan = make_plan(op, false);
  return {plan->choice.workspaceSize,
          [this, plan](const Op& placed, void* scratch) { multiply(*plan, std::get<op::Matmul>(placed), scratch); }};
}

// cuBLASLt takes a bias of the result's type, so a rounded copy follows the workspace.
Kernel Matmuls::lower(const op::BiasedMatmul& op) {
  const auto plan = make_plan(op.product, true);
  Pieces pieces;
  pieces.add(plan->choice.workspaceSize);
  const size_t offset = pieces.add(op.product.n * size_of(op.product.y.dtype));
  return {pieces.bytes(), [this, plan, offset](const Op& placed, void* scratch) {
            const auto& [product, bias] = std::get<op::BiasedMatmul>(placed);
            const Out rounded{{static_cast<std::byte*>(scratch) + offset, product.y.dtype}};
            run(op::Cast{product.n, bias, rounded}, device_.launch(nullptr));
            describe(plan->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, rounded.data);
            multiply(*plan, product, scratch);
          }};
}

}  // namespace tacit::cuda
