// The emulator must catch the mistakes that it is there to catch.
#include <numeric>

#include "tests/kernels/emulator/device.h"
#include "tests/kernels/emulator/emulator.h"
#include "tests/support/catch.h"
// After device.h, which gives it CUDA's dialect.
#include "kernels/cuda/common.cuh"

namespace tacit::cuda {
namespace {

using emulator::Order;

void launch_block(void (*kernel)(), unsigned threads, size_t shared_bytes = 0) {
  launch_kernel(kernel, {dim3(1), dim3(threads), shared_bytes}, {});
}

TEST_CASE("the emulator rejects threads that part ways") {
  const auto early_exit = [] {
    if (threadIdx.x < 40) __syncthreads();
  };
  const auto two_barriers = [] {
    if (threadIdx.x < 32) return __syncthreads();
    __syncthreads();
  };
  const auto lost_lane = [] {
    if (threadIdx.x != 37) shuffle_xor(1, 1);
  };
  CHECK_THROWS_WITH(launch_block(early_exit, 64), ContainsSubstring("divergent barrier"));
  CHECK_THROWS_WITH(launch_block(two_barriers, 64), ContainsSubstring("divergent barrier"));
  CHECK_THROWS_WITH(launch_block(lost_lane, 64), ContainsSubstring("thread (37, 0, 0) has exited"));
  CHECK_THROWS_WITH(launch_block(lost_lane, 33), ContainsSubstring("fewer than 32"));
  CHECK_NOTHROW(launch_block(lost_lane, 32));
}

TEST_CASE("the emulator rejects launches that a GPU would") {
  void (*const idle)() = [] {};
  CHECK_THROWS_AS(launch_block(idle, 1025), emulator::Fault);
  CHECK_THROWS_AS(launch_kernel(idle, {dim3(1), dim3(1, 1, 65)}, {}), emulator::Fault);
  CHECK_THROWS_AS(launch_kernel(idle, {dim3(1, 65536), dim3(1)}, {}), emulator::Fault);
  CHECK_THROWS_AS(enqueue(idle, dim3(0), dim3(1), 0, nullptr), emulator::Fault);
  CHECK_THROWS_WITH(enqueue(idle, dim3(1), dim3(1), 49 << 10, nullptr), ContainsSubstring("opted in"));
  CHECK_NOTHROW(launch_block(idle, 1, 49 << 10));
  CHECK_THROWS_AS(launch_block(idle, 1, 65 << 10), emulator::Fault);
}

TEST_CASE("the emulator rejects bad addresses in shared memory") {
  const auto misaligned = [] { load_matrices(shared_memory<char>() + 8); };
  const auto past_the_end = [] { load_matrices(shared_memory<uint4>() + threadIdx.x); };
  CHECK_THROWS_WITH(launch_block(misaligned, 32, 512), ContainsSubstring("not aligned"));
  CHECK_THROWS_WITH(launch_block(past_the_end, 32, 496), ContainsSubstring("outside shared memory"));
  CHECK_NOTHROW(launch_block(past_the_end, 32, 512));
}

// Notes what shared memory holds at first, while a copy is in flight, and after the wait.
void watch_copy(const uint4* source, uint32_t* seen, bool wait) {
  uint4& shared = *shared_memory<uint4>();
  seen[3 * blockIdx.x] = shared.x;
  shared.x = 1;
  copy_async(&shared, source, blockIdx.x == 0);
  seen[3 * blockIdx.x + 1] = shared.x;
  if (wait) wait_for_copies();
  seen[3 * blockIdx.x + 2] = shared.x;
}

TEST_CASE("each block's shared memory starts poisoned, and a copy lands only at its wait") {
  const uint4 source{7, 0, 0, 0};
  const Grid grid{dim3(2), dim3(1), sizeof source};
  std::vector<uint32_t> seen(6);
  launch_kernel(watch_copy, grid, {}, &source, seen.data(), true);
  CHECK(seen == std::vector<uint32_t>{~0U, ~0U, 7, ~0U, ~0U, 0});
  CHECK_THROWS_WITH(launch_kernel(watch_copy, grid, {}, &source, seen.data(), false), ContainsSubstring("in flight"));
}

// Each thread notes its number when it resumes from a shuffle.
void note_turn(int* turns, int* count) {
  shuffle_xor(0, 1);
  turns[(*count)++] = static_cast<int>(thread_number());
}

std::vector<int> turns_in(Order order) {
  std::vector<int> turns(256);
  int count = 0;
  emulator::settings().order = order;
  launch_kernel(note_turn, {dim3(2), dim3(128)}, {}, turns.data(), &count);
  emulator::settings() = {};
  return turns;
}

TEST_CASE("threads take turns in three orders") {
  std::vector<int> ascending(256);
  std::iota(ascending.begin(), ascending.end(), 0);
  const std::vector<int> descending(ascending.rbegin(), ascending.rend()), shuffled = turns_in(Order::shuffled);
  CHECK(turns_in(Order::forward) == ascending);
  CHECK(turns_in(Order::reverse) == descending);
  CHECK(std::is_permutation(shuffled.begin(), shuffled.end(), ascending.begin()));
  CHECK((shuffled != ascending && shuffled != descending));
}

// Notes how many shuffles warp 1 has done by the time warp 0 ends its own.
void race_ahead(int* progress, int* seen) {
  for (int step = 0; step < 3; ++step) {
    shuffle_xor(0, 1);
    if (threadIdx.x == 32) ++*progress;
  }
  if (threadIdx.x == 0) *seen = *progress;
}

TEST_CASE("a warp runs ahead through its shuffles") {
  int progress = 0, seen = -1;
  launch_kernel(race_ahead, {dim3(1), dim3(64)}, {}, &progress, &seen);
  CHECK(seen == 0);
  CHECK(progress == 3);
}

TEST_CASE("a hook gets a launch with its arguments frozen") {
  std::function<void()> captured;
  emulator::settings().hook = [&](CUstream_st* /*stream*/, std::function<void()> kernel) {
    captured = std::move(kernel);
  };
  int total = 0;
  {
    const int step = 5;
    void (*const add)(int*, int) = [](int* sum, int amount) { *sum += amount; };
    launch_kernel(add, {dim3(2), dim3(3)}, {}, &total, step);
  }
  emulator::settings() = {};
  CHECK(total == 0);
  captured();
  captured();
  CHECK(total == 60);
}

}  // namespace
}  // namespace tacit::cuda
