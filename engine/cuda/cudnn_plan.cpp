#include "engine/cuda/cudnn_plan.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <stdexcept>
#include "engine/cuda/skipped_engines.h"

namespace tacit::cuda {
namespace {

constexpr int64_t x_id = 'x', w_id = 'w', y_id = 'y';

// The three passes differ only in what their attributes are called.
struct PassNames {
  const char* text;
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name x, w, y, convolution, alpha, beta;
};

constexpr std::array<PassNames, 3> pass_names{{
    {"forward", CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {"data gradient", CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {"weight gradient", CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

const PassNames& names_of(Pass pass) { return pass_names[static_cast<size_t>(pass)]; }

// cuDNN lists sizes as N, C, H, W whatever the layout; the strides alone say NHWC.
Descriptor describe_tensor(int64_t id, DType dtype, int64_t n, int64_t h, int64_t w, int64_t c) {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, dtype == DType::f32    ? CUDNN_DATA_FLOAT
                                          : dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16
                                                                 : CUDNN_DATA_HALF);
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, {n, c, h, w});
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, {h * w * c, int64_t{1}, w * c, c});
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{16});
  tensor.finalize("describing a tensor");
  return tensor;
}

Descriptor describe_window(const op::Window& window) {
  Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT);
  convolution.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION);
  convolution.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2});
  convolution.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {window.pad, window.pad});
  convolution.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {window.pad, window.pad});
  convolution.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {int64_t{1}, int64_t{1}});
  convolution.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {window.stride, window.stride});
  convolution.finalize("describing a convolution");
  return convolution;
}

bool is_exact_enough(const std::vector<cudnnBackendNumericalNote_t>& notes, bool true_fp32) {
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_FFT:  // These two transforms lose digits to cancellation.
      case CUDNN_NUMERICAL_NOTE_WINOGRAD: return true;
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return true_fp32;  // TF32 keeps 11 of fp32's 24 bits.
      default: return false;
    }
  });
}

std::string name_engine(int64_t index, const Descriptor& config) {
  std::map<int, int64_t> knobs;
  for (const Descriptor& knob : config.descriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                   CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    knobs[knob.value<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)] =
        knob.value<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  std::string name = fmt::format("engine {}", index);
  for (const auto& [knob, value] : knobs) name += fmt::format(" {}={}", knob, value);
  return name;
}

}  // namespace

class ConvGraph {
 public:
  ConvGraph(cudnnHandle_t handle, const ConvProblem& problem)
      : problem(problem), operation_(names_of(problem.pass).operation) {
    const PassNames& names = names_of(problem.pass);
    const op::Window& v = problem.window;
    const auto add = [&](Descriptor::Name name, Descriptor part) {
      operation_.set(name, parts_.emplace_back(std::move(part)));
    };
    add(names.x, describe_tensor(x_id, problem.dtype, v.batch, v.height, v.width, v.channels));
    add(names.w, describe_tensor(w_id, problem.dtype, problem.filters, v.size, v.size, v.channels));
    add(names.y, describe_tensor(y_id, problem.dtype, v.batch, v.out_height, v.out_width, problem.filters));
    add(names.convolution, describe_window(v));
    operation_.set(names.alpha, 1.F);
    operation_.set(names.beta, 0.F);
    operation_.finalize("describing the " + problem.name());

    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle);
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation_);
    graph_.finalize("building a graph of the " + problem.name());
  }

  // An unsupported problem is no error to cuDNN: the list is just empty.
  std::vector<Descriptor> suggest(cudnnBackendHeurMode_t mode) const {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    const cudnnStatus_t status = heuristic.try_finalize();
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return {};
    check(status, "asking for engines");
    return heuristic.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                 heuristic.count(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR));
  }

  const ConvProblem problem;

 private:
  std::vector<Descriptor> parts_;
  Descriptor operation_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

std::string ConvProblem::name() const {
  return fmt::format("{} {} convolution of {}x{}x{}x{} with {} filters of size {}, stride {}, pad {}",
                     tf32 ? "tf32" : name_of(dtype), names_of(pass).text, window.batch, window.height, window.width,
                     window.channels, filters, window.size, window.stride, window.pad);
}

size_t ConvProblem::x_bytes() const {
  return window.batch * window.height * window.width * window.channels * size_of(dtype);
}

size_t ConvProblem::w_bytes() const { return filters * window.size * window.size * window.channels * size_of(dtype); }

size_t ConvProblem::y_bytes() const {
  return window.batch * window.out_height * window.out_width * filters * size_of(dtype);
}

std::vector<Engine> find_engines(cudnnHandle_t handle, const ConvProblem& problem, bool fallback) {
  const auto graph = std::make_shared<const ConvGraph>(handle, problem);
  std::vector<Engine> engines;
  for (Descriptor& config : graph->suggest(fallback ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_A)) {
    const auto engine = config.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
    const auto notes = engine.at(0).values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                        CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    if (!is_exact_enough(notes, problem.dtype == DType::f32 && !problem.tf32)) continue;
    const bool tensor_cores = std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
    const auto index = engine[0].value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    engines.push_back({name_engine(index, config), index, tensor_cores, std::move(config), graph});
  }
  // For a few large 16-bit problems cuDNN puts first an engine that transposes to NCHW and has no tensor cores.
  std::stable_partition(engines.begin(), engines.end(), [](const Engine& engine) { return engine.tensor_cores; });
  return engines;
}

// Any failure counts as "not supported": an engine that compiles its kernel may lack its compiler.
std::optional<ConvPlan> ConvPlan::build(cudnnHandle_t handle, Engine engine) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.config);
  if (plan.try_finalize() != CUDNN_STATUS_SUCCESS) return std::nullopt;
  return ConvPlan(handle, std::move(engine), std::move(plan));
}

ConvPlan::ConvPlan(cudnnHandle_t handle, Engine engine, Descriptor plan)
    : handle_(handle),
      engine_(std::move(engine)),
      plan_(std::move(plan)),
      workspace_bytes_(plan_.value<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) {}

std::string ConvPlan::blame(std::string_view failure) const {
  const ConvProblem& problem = engine_.graph->problem;
  return fmt::format("cuDNN's {} failed on the {}: {}. {}", engine_.name, problem.name(), failure,
                     SkippedEngines::remedy(problem.pass, engine_.index));
}

void ConvPlan::run(void* x, void* w, void* y, void* workspace) const {
  const cudnnStatus_t status = try_run(x, w, y, workspace);
  if (status != CUDNN_STATUS_SUCCESS) throw std::runtime_error(blame(cudnnGetErrorString(status)));
}

cudnnStatus_t ConvPlan::try_run(void* x, void* w, void* y, void* workspace) const {
  Descriptor addresses(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  addresses.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {x_id, w_id, y_id});
  addresses.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, {x, w, y});
  addresses.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace_bytes_ > 0 ? workspace : nullptr);
  addresses.finalize("binding a convolution's tensors");
  return cudnnBackendExecute(handle_, plan_.get(), addresses.get());
}

}  // namespace tacit::cuda
