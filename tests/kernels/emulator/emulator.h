// Runs CUDA kernels on the host, with a fiber for each thread. docs/cuda-kernels.md says what it models.
//
// A kernel that breaks a rule of the device throws emulator::Fault. Several host threads may each run kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>

struct CUstream_st;

namespace tacit::emulator {

class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// In which order blocks, the warps of a block and the lanes of a warp take their turns.
enum class Order : uint8_t { forward, reverse, shuffled };

// Receives each launch whose shape is legal. `kernel` holds copies of the arguments, and runs the
// whole grid each time it is called, on any host thread.
using LaunchHook = std::function<void(CUstream_st* stream, std::function<void()> kernel)>;

struct Settings {
  Order order = Order::forward;
  LaunchHook hook;  // Without one, a kernel runs as it is launched.
  // Runs only this many blocks at each end of a grid, to reach the far end of a huge tensor quickly.
  size_t blocks_at_each_end = SIZE_MAX;
};

// For the whole process. Change them only while no kernel is being launched or run.
Settings& settings();

}  // namespace tacit::emulator
