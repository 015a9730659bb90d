// The double of cuDNN. Descriptors, heuristics and plans are the real library's: each call is passed
// on, with a device profile in place of the handle. Only the handle and execution are pretended.
#include <cudnn_graph.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/engine/cuda_doubles/convolve.h"
#include "tests/engine/cuda_doubles/gpu_models.h"
#include "tests/engine/cuda_doubles/machine.h"

using namespace tacit;
using namespace tacit::doubles;

namespace {

void* real_function(const char* name) {
  static void* const library = [] {
    // Later versions of cuDNN link to the driver. To plan, the toolkit's stub of it will do.
    if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr) dlopen(TACIT_DRIVER_STUB, RTLD_NOW);
    return dlopen(TACIT_CUDNN_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  }();
  if (library == nullptr) throw std::runtime_error(dlerror());
  return dlsym(library, name);
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(real_function(#function))

using Name = cudnnBackendAttributeName_t;

struct Library {
  int gpu;
  cudaStream_t stream = nullptr;
};

// What we know of one of the real library's descriptors. It learns from those attached to it.
struct Shadow {
  cudnnBackendDescriptorType_t type;
  TensorSpec tensor;
  ConvSpec spec;
  bool has_handle = false, finalized = false, warm = false;
  bool fallback = false, tensor_cores = false;
  int place_in_list = 0;
  int64_t workspace_bytes = 0;
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  void* workspace = nullptr;
};

// Keyed by the real descriptor. Each is also entered in the machine's handles, so a leak is seen.
std::map<const void*, Shadow*>& shadows() {
  static std::map<const void*, Shadow*> all;
  return all;
}

Shadow& shadow_of(const void* descriptor) {
  const auto found = shadows().find(descriptor);
  require(found != shadows().end(), "a descriptor is null or destroyed");
  return *found->second;
}

template <class Body>
cudnnStatus_t api(const char* call, const Body& body) {
  return serve(call, CUDNN_STATUS_BAD_PARAM, body);
}

void require_success(cudnnStatus_t status) {
  require(status == CUDNN_STATUS_SUCCESS, "the real cuDNN refused a query");
}

cudnnBackendDescriptor_t device_profile() {
  static std::map<int, cudnnBackendDescriptor_t> profiles;
  const int capability = machine().settings.compute_capability;
  if (profiles.contains(capability)) return profiles[capability];
  cudnnBackendDescriptor_t profile = nullptr;
  const std::string json = cudnn_profile(capability);
  require_success(REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &profile));
  require_success(REAL(cudnnBackendSetAttribute)(profile, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                                 std::ssize(json), json.data()));
  require_success(REAL(cudnnBackendFinalize)(profile));
  return profiles[capability] = profile;
}

void attach_profile(cudnnBackendDescriptor_t descriptor, Name name) {
  cudnnBackendDescriptor_t profile = device_profile();
  require_success(
      REAL(cudnnBackendSetAttribute)(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&profile)));
}

// Refuses an engine whose results would vary from run to run, or be summed in 16 bits.
void read_notes(cudnnBackendDescriptor_t config, Shadow& plan) {
  cudnnBackendDescriptor_t engine = nullptr;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  int64_t count = 0;
  const auto get = REAL(cudnnBackendGetAttribute);
  require_success(REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine));
  require_success(
      get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, static_cast<void*>(&engine)));
  require_success(get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), &count,
                      notes.data()));
  REAL(cudnnBackendDestroyDescriptor)(engine);
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return std::count(notes.begin(), notes.begin() + count, note) > 0;
  };
  plan.tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  require(!has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC), "the engine is nondeterministic");
  require(!has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION), "the engine sums in 16 bits");
  plan.spec.tf32 = plan.tensor_cores && plan.spec.tensors[0].dtype == DType::f32;
}

template <class T>
void read(T& field, const void* values) {
  std::memcpy(&field, values, sizeof field);
}

void inherit(Shadow& heir, const Shadow& from) {
  heir.spec = from.spec;
  heir.fallback = heir.fallback || from.fallback;
  heir.place_in_list = from.place_in_list;
}

void attach(Shadow& self, Name name, cudnnBackendDescriptor_t descriptor) {
  const Shadow& part = shadow_of(descriptor);
  const auto as_tensor = [&](size_t role, bool written) {
    self.spec.tensors[role] = part.tensor;
    if (written) self.spec.written = role;
  };
  switch (name) {
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X: return as_tensor(0, false);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W: return as_tensor(1, false);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY: return as_tensor(2, false);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX: return as_tensor(0, true);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW: return as_tensor(1, true);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y: return as_tensor(2, true);
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: inherit(self, part); return read_notes(descriptor, self);
    default: break;
  }
  if (part.type != CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR) return inherit(self, part);
  self.spec.pads = part.spec.pads;
  self.spec.strides = part.spec.strides;
  self.spec.dilations = part.spec.dilations;
  self.spec.flipped = part.spec.flipped;
}

void remember(Shadow& self, Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  const auto* pointers = static_cast<void* const*>(values);
  const auto* integers = static_cast<const int64_t*>(values);
  const auto is = [&](auto constant) { return *static_cast<const decltype(constant)*>(values) == constant; };
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) return attach(self, name, pointers[0]);
  switch (name) {
    case CUDNN_ATTR_TENSOR_UNIQUE_ID: return read(self.tensor.id, values);
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT: return read(self.tensor.alignment, values);
    case CUDNN_ATTR_TENSOR_DIMENSIONS: return read(self.tensor.sizes, values);
    case CUDNN_ATTR_TENSOR_STRIDES: return read(self.tensor.strides, values);
    case CUDNN_ATTR_TENSOR_DATA_TYPE:
      self.tensor.dtype = is(CUDNN_DATA_FLOAT) ? DType::f32 : is(CUDNN_DATA_BFLOAT16) ? DType::bf16 : DType::f16;
      return;
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS: return read(self.spec.pads, values);
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES: return read(self.spec.strides, values);
    case CUDNN_ATTR_CONVOLUTION_DILATIONS: return read(self.spec.dilations, values);
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE: self.spec.flipped = is(CUDNN_CONVOLUTION); return;
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE: return require(is(CUDNN_DATA_FLOAT), "sums must be fp32");
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA: return read(self.spec.alpha, values);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA: return read(self.spec.beta, values);
    case CUDNN_ATTR_ENGINEHEUR_MODE: self.fallback = is(CUDNN_HEUR_MODE_FALLBACK); return;
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: return self.ids.assign(integers, integers + count);
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS: return self.pointers.assign(pointers, pointers + count);
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE: self.workspace = pointers[0]; return;
    default: return;
  }
}

void record_plan(cudnnBackendDescriptor_t descriptor, Shadow& plan) {
  int64_t count = 0;
  require_success(REAL(cudnnBackendGetAttribute)(descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                                                 1, &count, &plan.workspace_bytes));
  const auto& filter = plan.spec.tensors[1].sizes;
  machine().record.plans.push_back({filter[1], filter[2], plan.workspace_bytes, plan.tensor_cores, plan.fallback});
}

}  // namespace

size_t cudnnGetVersion() { return REAL(cudnnGetVersion)(); }
const char* cudnnGetErrorString(cudnnStatus_t status) { return REAL(cudnnGetErrorString)(status); }
void cudnnGetLastErrorString(char* message, size_t max_size) { REAL(cudnnGetLastErrorString)(message, max_size); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return api(__func__, [&] {
    machine().scheduler.require_no_capture();
    *handle = machine().handles.add<cudnnHandle_t>(std::make_shared<Library>(Library{current_gpu()}));
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return api(__func__, [&] {
    machine().scheduler.block_on_gpu(machine().handles.get<Library>(handle)->gpu);
    machine().handles.remove<Library>(handle);
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  return api(__func__, [&] {
    const auto library = machine().handles.get<Library>(handle);
    require(usable_stream(streamId)->gpu == library->gpu, "the stream is another GPU's");
    library->stream = streamId;
  });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  return api(__func__, [&] {
    require_success(REAL(cudnnBackendCreateDescriptor)(descriptorType, descriptor));
    shadows()[*descriptor] = machine().handles.add<Shadow*>(std::make_shared<Shadow>(Shadow{descriptorType}));
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return api(__func__, [&] {
    machine().handles.remove<Shadow>(&shadow_of(descriptor));
    shadows().erase(descriptor);
    return REAL(cudnnBackendDestroyDescriptor)(descriptor);
  });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void* arrayOfElements) {
  return api(__func__, [&] {
    Shadow& self = shadow_of(descriptor);
    if (attributeType == CUDNN_TYPE_HANDLE) {
      const auto library = machine().handles.get<Library>(*static_cast<const cudnnHandle_t*>(arrayOfElements));
      require(library->gpu == current_gpu(), "the handle is another GPU's");
      self.has_handle = true;
      return CUDNN_STATUS_SUCCESS;
    }
    const cudnnStatus_t status =
        REAL(cudnnBackendSetAttribute)(descriptor, attributeName, attributeType, elementCount, arrayOfElements);
    if (status == CUDNN_STATUS_SUCCESS) remember(self, attributeName, attributeType, elementCount, arrayOfElements);
    return status;
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t requestedElementCount,
                                       int64_t* elementCount, void* arrayOfElements) {
  return api(__func__, [&] {
    const Shadow& self = shadow_of(descriptor);
    for (int i = 0; attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < requestedElementCount; ++i) {
      Shadow& config = shadow_of(static_cast<cudnnBackendDescriptor_t*>(arrayOfElements)[i]);
      inherit(config, self);
      config.place_in_list = i;
    }
    return REAL(cudnnBackendGetAttribute)(descriptor, attributeName, attributeType, requestedElementCount, elementCount,
                                          arrayOfElements);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return api(__func__, [&] {
    Shadow& self = shadow_of(descriptor);
    const bool is_plan = self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    if (is_plan || self.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) require(self.has_handle, "no handle was set");
    if (is_plan) machine().scheduler.require_no_capture();
    if (is_plan) attach_profile(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    if (self.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) attach_profile(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    const cudnnStatus_t status = REAL(cudnnBackendFinalize)(descriptor);
    self.finalized = status == CUDNN_STATUS_SUCCESS;
    if (is_plan && self.finalized) record_plan(descriptor, self);
    return status;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  return api(__func__, [&] {
    const auto library = machine().handles.get<Library>(handle);
    Shadow& plan = shadow_of(executionPlan);
    const Shadow& pack = shadow_of(variantPack);
    require(plan.finalized && pack.finalized, "the plan or the variant pack is not finalised");
    if (plan.place_in_list == machine().settings.failing_engine) return CUDNN_STATUS_EXECUTION_FAILED;
    require(std::exchange(plan.warm, true) || !usable_stream(library->stream)->capture,
            "a plan's first run may allocate, and should not be captured");
    std::array<void*, 3> data{};
    for (size_t i = 0; i < data.size(); ++i) {
      const TensorSpec& tensor = plan.spec.tensors[i];
      const size_t slot = std::ranges::find(pack.ids, tensor.id) - pack.ids.begin();
      require(slot < pack.pointers.size(), "the variant pack lacks a tensor");
      data[i] = pack.pointers[slot];
      machine().memory.require_on_gpu(library->gpu, data[i], tensor.bytes(), tensor.alignment);
    }
    if (plan.workspace_bytes > 0)
      machine().memory.require_on_gpu(library->gpu, pack.workspace, plan.workspace_bytes, 128);
    machine().record.last_engine_run = plan.place_in_list;
    const auto work = [spec = plan.spec, data, workspace = pack.workspace, bytes = plan.workspace_bytes,
                       faults = plan.place_in_list == machine().settings.faulting_engine] {
      if (faults) throw IllegalAccess();
      std::fill_n(static_cast<std::byte*>(workspace), bytes, std::byte{0xff});
      convolve(spec, data);
    };
    launch_kernel(library->stream, {.work = work, .milliseconds = 1. / (1 + plan.place_in_list)});
    return CUDNN_STATUS_SUCCESS;
  });
}
