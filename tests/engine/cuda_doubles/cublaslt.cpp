// The double of cuBLASLt. Its heuristic takes every liberty that the stated preferences allow.
#include <cublasLt.h>

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "tests/engine/cuda_doubles/elements.h"
#include "tests/engine/cuda_doubles/machine.h"

using namespace tacit;
using namespace tacit::doubles;

namespace {

struct Library {
  int gpu;
};

// Column-major.
struct Layout {
  DType dtype;
  int64_t rows, columns, leading;

  size_t bytes() const { return ((columns - 1) * leading + rows) * size_of(dtype); }
};

struct Product {
  std::array<int32_t, 2> operations{CUBLAS_OP_N, CUBLAS_OP_N};
  bool tf32 = false;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uintptr_t bias = 0;  // An element of D's type for each of its rows.
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};  // A, B, C, D
  uint32_t bias_alignment = 0;  // That of the address which the heuristic saw, or 0 if there was no bias.
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t), "An algorithm is the preference that it exploits.");

// A factor as the product sees it.
struct Factor {
  Layout layout;
  bool transposed, tf32;

  int64_t rows() const { return transposed ? layout.columns : layout.rows; }
  int64_t columns() const { return transposed ? layout.rows : layout.columns; }
  double at(const void* data, int64_t row, int64_t column) const {
    const float value =
        load(data, layout.dtype, transposed ? row * layout.leading + column : column * layout.leading + row);
    return tf32 ? as_tf32(value) : value;
  }
};

struct Problem {
  Factor a, b;
  Layout d;
  bool biased;
  uintptr_t bias;
};

template <class Body>
cublasStatus_t api(const char* call, const Body& body) {
  return serve(call, CUBLAS_STATUS_INVALID_VALUE, body);
}

template <class T>
T& object(const void* handle) {
  return *machine().handles.get<T>(handle);
}

template <class T>
void assign(T& attribute, const void* value, size_t bytes) {
  require(bytes == sizeof(T), "an attribute has the wrong size");
  std::memcpy(&attribute, value, bytes);
}

Problem problem_of(const void* library, const void* product, const void* a, const void* b, const void* c,
                   const void* d) {
  require(object<Library>(library).gpu == current_gpu(), "the handle is another GPU's");
  const auto [operations, tf32, epilogue, bias] = object<Product>(product);
  const Problem problem{{object<Layout>(a), operations[0] != CUBLAS_OP_N, tf32},
                        {object<Layout>(b), operations[1] != CUBLAS_OP_N, tf32},
                        object<Layout>(d),
                        epilogue == CUBLASLT_EPILOGUE_BIAS,
                        bias};
  require(problem.biased || epilogue == CUBLASLT_EPILOGUE_DEFAULT, "the double lacks this epilogue");
  require(c == d, "the double takes one layout for C and D");
  require(problem.a.rows() == problem.d.rows && problem.b.columns() == problem.d.columns &&
              problem.a.columns() == problem.b.rows(),
          "the shapes do not make a product");
  const DType dtype = problem.a.layout.dtype;
  require(problem.b.layout.dtype == dtype && (problem.d.dtype == dtype || problem.d.dtype == DType::f32),
          "no kernel has these types");
  require(dtype != DType::bf16 || machine().settings.compute_capability >= 80, "bf16 needs sm_80");
  require(!tf32 || dtype == DType::f32, "TF32 is for fp32 factors");
  return problem;
}

void multiply(const Problem& problem, float alpha, const void* a, const void* b, const void* bias, void* d) {
  for (int64_t column = 0; column < problem.d.columns; ++column) {
    for (int64_t row = 0; row < problem.d.rows; ++row) {
      double sum = 0;
      for (int64_t k = 0; k < problem.a.columns(); ++k) sum += problem.a.at(a, row, k) * problem.b.at(b, k, column);
      sum = alpha * sum + (problem.biased ? load(bias, problem.d.dtype, row) : 0);
      store(d, problem.d.dtype, column * problem.d.leading + row, static_cast<float>(sum));
    }
  }
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "refused by the test double"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  return api(__func__, [&] {
    machine().scheduler.require_no_capture();
    *lightHandle = machine().handles.add<cublasLtHandle_t>(std::make_shared<Library>(Library{current_gpu()}));
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  return api(__func__, [&] {
    machine().scheduler.block_on_gpu(object<Library>(lightHandle).gpu);
    machine().handles.remove<Library>(lightHandle);
  });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
  return api(__func__, [&] {
    require(type == CUDA_R_32F || type == CUDA_R_16BF || type == CUDA_R_16F, "the type is not a floating one");
    const Layout layout{type == CUDA_R_32F    ? DType::f32
                        : type == CUDA_R_16BF ? DType::bf16
                                              : DType::f16,
                        static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld};
    require(rows > 0 && cols > 0 && ld >= layout.rows, "the matrix is empty, or its columns overlap");
    *matLayout = machine().handles.add<cublasLtMatrixLayout_t>(std::make_shared<Layout>(layout));
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  return api(__func__, [&] { machine().handles.remove<Layout>(matLayout); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
  return api(__func__, [&] {
    const bool tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    require((tf32 || computeType == CUBLAS_COMPUTE_32F) && scaleType == CUDA_R_32F,
            "sums and scales must be plain fp32");
    *matmulDesc = machine().handles.add<cublasLtMatmulDesc_t>(std::make_shared<Product>(Product{.tf32 = tf32}));
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  return api(__func__, [&] { machine().handles.remove<Product>(matmulDesc); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc, cublasLtMatmulDescAttributes_t attr,
                                              const void* buf, size_t sizeInBytes) {
  return api(__func__, [&] {
    auto& product = object<Product>(matmulDesc);
    if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(product.epilogue, buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(product.bias, buf, sizeInBytes);
    require(attr == CUBLASLT_MATMUL_DESC_TRANSA || attr == CUBLASLT_MATMUL_DESC_TRANSB,
            "the double lacks this attribute");
    assign(product.operations.at(attr - CUBLASLT_MATMUL_DESC_TRANSA), buf, sizeInBytes);
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  return api(__func__,
             [&] { *pref = machine().handles.add<cublasLtMatmulPreference_t>(std::make_shared<Preference>()); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return api(__func__, [&] { machine().handles.remove<Preference>(pref); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr, const void* buf,
                                                    size_t sizeInBytes) {
  return api(__func__, [&] {
    auto& preference = object<Preference>(pref);
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(preference.workspace_bytes, buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(preference.reductions, buf, sizeInBytes);
    require(attr >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES && attr <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
            "the double lacks this attribute");
    assign(preference.alignments.at(attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), buf, sizeInBytes);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int* returnAlgoCount) {
  return api(__func__, [&] {
    const Problem problem = problem_of(lightHandle, operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
    require(requestedAlgoCount > 0, "no algorithm was asked for");
    Preference algorithm = object<Preference>(preference);
    require((algorithm.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
            "a split sum may use the output's type");
    if (problem.biased) algorithm.bias_alignment = std::gcd<uintptr_t>(problem.bias, 256);
    algorithm.workspace_bytes = std::min<uint64_t>(algorithm.workspace_bytes, 4096);
    heuristicResultsArray[0] = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    std::memcpy(&heuristicResultsArray[0].algo, &algorithm, sizeof algorithm);
    *returnAlgoCount = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc, const void* alpha,
                              const void* A, cublasLtMatrixLayout_t Adesc, const void* B, cublasLtMatrixLayout_t Bdesc,
                              const void* beta, const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo, void* workspace,
                              size_t workspaceSizeInBytes, cudaStream_t stream) {
  return api(__func__, [&] {
    const Problem problem = problem_of(lightHandle, computeDesc, Adesc, Bdesc, Cdesc, Ddesc);
    const Memory& memory = machine().memory;
    require(memory.place_of(alpha, 4) < 0 && memory.place_of(beta, 4) < 0, "alpha and beta are host values");
    require(*static_cast<const float*>(beta) == 0 && algo != nullptr, "the double needs an algorithm, and beta = 0");
    Preference algorithm;
    std::memcpy(static_cast<void*>(&algorithm), algo, sizeof algorithm);
    memory.require_on_gpu(current_gpu(), A, problem.a.layout.bytes(), algorithm.alignments[0]);
    memory.require_on_gpu(current_gpu(), B, problem.b.layout.bytes(), algorithm.alignments[1]);
    memory.require_on_gpu(current_gpu(), C, problem.d.bytes(), algorithm.alignments[2]);
    memory.require_on_gpu(current_gpu(), D, problem.d.bytes(), algorithm.alignments[3]);
    require(problem.biased == (algorithm.bias_alignment != 0), "the algorithm is for another epilogue");
    const auto* bias = std::bit_cast<const void*>(problem.bias);
    if (problem.biased) {
      memory.require_on_gpu(current_gpu(), bias, problem.d.rows * size_of(problem.d.dtype), algorithm.bias_alignment);
    }
    require(workspaceSizeInBytes >= algorithm.workspace_bytes, "the workspace is too small");
    if (workspaceSizeInBytes > 0) memory.require_on_gpu(current_gpu(), workspace, workspaceSizeInBytes, 256);
    launch_kernel(stream, {.work = [=, scale = *static_cast<const float*>(alpha)] {
                    std::fill_n(static_cast<std::byte*>(workspace), workspaceSizeInBytes, std::byte{0xff});
                    multiply(problem, scale, A, B, bias, D);
                  }});
  });
}
