// What emulated kernels call, through device.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "kernels/dtype.h"

struct CUstream_st;

namespace tacit::emulator {

struct Dim3 {
  constexpr Dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

// Of the thread whose turn it is.
inline constinit thread_local Dim3 threadIdx, blockIdx, blockDim, gridDim;

struct Shape {
  Dim3 blocks, threads;
  size_t shared_bytes;
};

// Where in the source a thread waits. Threads that wait for each other must do so at the same place.
struct Site {
  const char* file;
  int line;
  bool operator==(const Site&) const = default;
};

using Registers = std::array<uint32_t, 4>;

// ---- Called by launch code (launch.cpp) ----

void allow_shared_bytes(const void* kernel, size_t bytes);
void launch(const void* kernel, const Shape& shape, CUstream_st* stream, std::function<void()> thread_body);

// ---- The scheduler (block.cpp) ----

constexpr int warp_size = 32;

void run_grid(const Shape& shape, const std::function<void()>& thread_body);

void* shared_memory();
void barrier(Site site);
// Waits for the whole warp, then `execute` is called once with every lane's `operands`.
void warp_instruction(void (*execute)(void* const* lanes), void* operands, Site site);
// Faults unless these 16 bytes are aligned and in shared memory.
void check_shared_row(const void* row);

// The target is poisoned at once, as the copy may land at any time, and gets its value at the wait.
void copy_async(void* shared, const void* global, const Registers& value);
void wait_for_copies();

// ---- Warp instructions (warp.cpp) ----

uint32_t shuffle_xor(uint32_t value, int mask, Site site);
Registers load_matrices(const void* row, bool transposed, Site site);
void mma(float* c, const Registers& a, const std::array<uint32_t, 2>& b, DType dtype, Site site);

}  // namespace tacit::emulator
