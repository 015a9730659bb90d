// This file plays a program that owns the GPU: an emulated one, which runs nothing until somebody waits for it.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cmath>
#include <deque>

#include "small_method.h"
#include "tests/support/catch.h"

namespace api_test {
namespace {

namespace kernels = tacit::kernels;

void* emulated(const char* name) { return dlsym(dlopen(TACIT_EMULATED_MODULE, RTLD_NOW), name); }
#define CUDA(function) reinterpret_cast<decltype(&(function))>(emulated(#function))

// The CPU, or a GPU with a stream on it. It owns the arrays that it hands out.
class Machine {
 public:
  explicit Machine(int gpu) : device{gpu} {
    if (gpu < 0) return;
    REQUIRE(CUDA(cudaSetDevice)(gpu) == cudaSuccess);
    REQUIRE(CUDA(cudaStreamCreateWithPriority)(&stream, cudaStreamNonBlocking, 0) == cudaSuccess);
    device.cuda_stream = stream;
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() {
    if (stream == nullptr) return;
    CUDA(cudaSetDevice)(device.gpu);
    CUDA(cudaStreamSynchronize)(stream);  // Before the arrays go.
    CUDA(cudaStreamDestroy)(stream);
  }

  template <class T>
  T* array(const std::vector<T>& values) {
    const size_t bytes = values.size() * sizeof(T);
    void* memory = nullptr;
    if (stream == nullptr) {
      memory = memory_.emplace_back(std::aligned_alloc(256, (bytes / 256 + 1) * 256), std::free).get();
      std::ranges::copy(values, static_cast<T*>(memory));
    } else {
      REQUIRE(CUDA(cudaMalloc)(&memory, bytes) == cudaSuccess);
      memory_.emplace_back(memory, CUDA(cudaFree));
      REQUIRE(CUDA(cudaMemcpyAsync)(memory, values.data(), bytes, cudaMemcpyHostToDevice, stream) == cudaSuccess);
    }
    return static_cast<T*>(memory);
  }
  float* zeros(size_t count) { return array(std::vector<float>(count)); }
  float* noise(size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return array(values);
  }

  std::vector<float> read(const float* memory, size_t count) const {
    if (stream == nullptr) return {memory, memory + count};
    std::vector<float> values(count);
    REQUIRE(CUDA(cudaMemcpyAsync)(values.data(), memory, 4 * count, cudaMemcpyDeviceToHost, stream) == cudaSuccess);
    return values;
  }

  kernels::Device device;
  cudaStream_t stream = nullptr;

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  std::deque<std::shared_ptr<void>> memory_;
};

// Every kernel, each fed by those before it.
std::vector<std::vector<float>> run_all(Machine& on) {
  constexpr int64_t rows = 5, width = 6, keys = 19, classes = 3, all = rows * width, soft = rows * classes;
  const kernels::Device& device = on.device;
  const kernels::L2Normalize unit{rows, width, on.noise(all), on.zeros(all), on.zeros(rows)};
  run(unit, device);
  kernels::InfoNce nce{rows,
                       width,
                       keys,
                       0.5,
                       unit.y,
                       on.noise(all),
                       on.noise(keys * width),
                       kernels::Precision::fp32,
                       on.zeros(rows),
                       on.zeros(rows),
                       on.zeros(all)};
  nce.scratch = on.zeros(scratch_bytes(nce, device) / 4 + 1);
  run(nce, device);
  const kernels::L2NormalizeBackward back{rows, width, nce.dq, unit.y, unit.inverse_norm, on.zeros(all)};
  run(back, device);

  const int32_t *members = on.array<int32_t>({0, 3, 1, 4, 2, 5}), *starts = on.array<int32_t>({0, 2, 4, 6});
  const kernels::SoftAssign assign{rows,   width,          classes,           0.5, 0.1, unit.y, members,
                                   starts, on.zeros(soft), on.zeros(2 * rows)};
  run(assign, device);
  const kernels::Sharpen sharp{rows, classes, 0.5, assign.p, on.zeros(soft)};
  run(sharp, device);
  const kernels::CrossEntropy entropy{rows, classes, sharp.q, assign.p, on.zeros(rows)};
  run(entropy, device);
  const kernels::CrossEntropyBackward dq{rows, classes, nce.loss, sharp.q, assign.p, on.zeros(soft)};
  run(dq, device);
  const kernels::SharpenBackward dp{rows, classes, 0.5, dq.dp, sharp.q, assign.p, on.zeros(soft)};
  run(dp, device);
  const int32_t* labels = on.array<int32_t>({0, 1, 2, 0, 1, 2});
  const kernels::SoftAssignBackward last{rows,     width,  classes,      0.5,    0.1,          dp.dp,
                                         assign.p, unit.y, assign.saved, labels, on.zeros(all)};
  run(last, device);
  if (on.stream != nullptr) CHECK(CUDA(cudaStreamQuery)(on.stream) == cudaErrorNotReady);
  return {on.read(nce.loss, rows), on.read(back.dx, all), on.read(entropy.loss, rows), on.read(last.dcosines, all)};
}

TEST_CASE("kernels run alone on the caller's stream, and give the CPU's numbers") {
  Machine cpu(-1), gpu(1);
  const auto expected = run_all(cpu), found = run_all(gpu);
  for (size_t i = 0; i < expected.size(); ++i) {
    double error = 0, length = 0;
    for (size_t j = 0; j < expected[i].size(); ++j) {
      error = std::hypot(error, found[i][j] - expected[i][j]);
      length = std::hypot(length, expected[i][j]);
    }
    CAPTURE(i);
    CHECK(error < 1e-4 * length);
  }
}

TEST_CASE("a kernel leaves the current GPU alone, and refuses memory from elsewhere") {
  Machine cpu(-1), other(2);
  const float* far = other.noise(4);
  Machine gpu(1);
  kernels::L2Normalize op{1, 4, gpu.noise(4), gpu.zeros(4), gpu.zeros(1)};
  CUDA(cudaSetDevice)(3);
  run(op, gpu.device);
  int current = 0;
  CUDA(cudaGetDevice)(&current);
  CHECK(current == 3);
  for (const float* x : {far, static_cast<const float*>(cpu.noise(4))}) {
    op.x = x;
    CHECK_THROWS_WITH(run(op, gpu.device), ContainsSubstring("x is not in the memory of GPU 1"));
  }
}

TEST_CASE("training goes to the caller's stream, which outlives it") {
  const Noise noise;
  const tacit::Method method{.name = "test", .loss = classify};
  const double expected = tacit::Trainer(method, tiny()).step(noise.batch(), 0.1).at("loss");
  Machine gpu(1);
  {
    tacit::Trainer trainer(method, tiny("cuda:1"), {.cuda_stream = gpu.stream});
    CHECK(trainer.step(noise.batch(), 0.1).at("loss") == Approx(expected).epsilon(1e-3));
    // What waits in the stream is done before a step that comes after it.
    run(kernels::L2Normalize{1, 4, gpu.noise(4), gpu.zeros(4), gpu.zeros(1)}, gpu.device);
    trainer.step(noise.batch(), 0.1);
    CHECK(CUDA(cudaStreamQuery)(gpu.stream) == cudaSuccess);
  }
  CHECK(CUDA(cudaStreamSynchronize)(gpu.stream) == cudaSuccess);
}

}  // namespace
}  // namespace api_test
