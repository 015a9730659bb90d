// Runs a grid one block at a time. A warp runs on to its next barrier before another starts, and a lane runs
// on to its next warp instruction, so code that lacks a barrier sees the worst of both.
#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/kernels/emulator/emulator.h"
#include "tests/kernels/emulator/machine.h"

// Null unless the program has AddressSanitizer, which must hear of each change of stack.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom, size_t* old_size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t size);
}

namespace tacit::emulator {
namespace {

// Boost's fiber class would unwind the threads that a fault strands. Its bare contexts can just be dropped.
using boost::context::detail::fcontext_t;
using boost::context::detail::jump_fcontext;
using boost::context::detail::make_fcontext;
using boost::context::detail::transfer_t;

constexpr int poison = 0xff;  // A NaN in every floating type.

// A stack whose context runs one CUDA thread after another.
class Fiber {
 public:
  explicit Fiber(void (*entry)(transfer_t)) : stack_(Allocator(stack_bytes).allocate()) {
    // Staggered, or the tops of all stacks would share a few cache sets.
    const size_t stagger = reinterpret_cast<uintptr_t>(stack_.sp) / stack_bytes % 61 * 64;
    context_ = make_fcontext(static_cast<char*>(stack_.sp) - stagger, stack_bytes - stagger, entry);
  }
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() {
    if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(bottom(), stack_bytes);
    Allocator(stack_bytes).deallocate(stack_);
  }

  // From the scheduler: returns when the fiber suspends.
  void resume() {
    void* fake_stack = nullptr;
    if (sanitized()) __sanitizer_start_switch_fiber(&fake_stack, bottom(), stack_bytes);
    context_ = jump_fcontext(context_, this).fctx;
    if (sanitized()) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  }

  // From the fiber: first when it starts, and then to suspend.
  void arrive(transfer_t from) {
    scheduler_ = from.fctx;
    if (sanitized()) __sanitizer_finish_switch_fiber(fake_stack_, &scheduler_bottom_, &scheduler_bytes_);
  }
  void suspend() {
    if (sanitized()) __sanitizer_start_switch_fiber(&fake_stack_, scheduler_bottom_, scheduler_bytes_);
    arrive(jump_fcontext(scheduler_, nullptr));
  }

 private:
  using Allocator = boost::context::protected_fixedsize_stack;
  static constexpr size_t stack_bytes = 128 << 10;

  static bool sanitized() { return __sanitizer_start_switch_fiber != nullptr; }
  const char* bottom() const { return static_cast<const char*>(stack_.sp) - stack_bytes; }

  boost::context::stack_context stack_;
  fcontext_t context_ = nullptr, scheduler_ = nullptr;
  void* fake_stack_ = nullptr;
  const void* scheduler_bottom_ = nullptr;
  size_t scheduler_bytes_ = 0;
};

enum class State : uint8_t { ready, at_barrier, at_warp_instruction, exited, faulted };

struct Thread {
  struct Copy {
    void* target;
    Registers value;
  };
  Dim3 index;
  State state = State::ready;
  Site site{};
  void (*instruction)(void* const*) = nullptr;
  std::vector<Copy> copies;
  std::unique_ptr<Fiber> fiber;  // From its first turn until it exits.
};

std::string describe(const Thread& thread) {
  const std::string name = "thread (" + std::to_string(thread.index.x) + ", " + std::to_string(thread.index.y) + ", " +
                           std::to_string(thread.index.z) + ")";
  if (thread.state == State::exited) return name + " has exited";
  return name + " waits at " + thread.site.file + ":" + std::to_string(thread.site.line);
}

class Block;
constinit thread_local Block* running = nullptr;
thread_local std::vector<std::unique_ptr<Fiber>> idle_fibers;

// Runs each block of one grid in turn.
class Block {
 public:
  Block(const Shape& shape, const std::function<void()>& thread_body)
      : body_(thread_body),
        shared_bytes_(shape.shared_bytes),
        threads_(shape.threads.x * shape.threads.y * shape.threads.z),
        operands_(threads_.size()) {
    // An exact allocation, so that AddressSanitizer sees an overrun.
    shared_.reset(new std::byte[shared_bytes_]);
    for (size_t i = 0; i < threads_.size(); ++i) threads_[i].index = unflatten(i, shape.threads);
    running = this;
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { running = nullptr; }

  static Dim3 unflatten(size_t i, const Dim3& size) {
    return Dim3(i % size.x, i / size.x % size.y, i / size.x / size.y);
  }

  // 0 ... count - 1 in the chosen order.
  void arrange(std::vector<size_t>& turns, size_t count) {
    turns.resize(count);
    std::iota(turns.begin(), turns.end(), 0);
    if (order_ == Order::reverse) std::reverse(turns.begin(), turns.end());
    if (order_ == Order::shuffled) std::shuffle(turns.begin(), turns.end(), random_);
  }

  void run() {
    std::memset(shared_.get(), poison, shared_bytes_);
    do {
      for (Thread& thread : threads_) thread.state = State::ready;
      arrange(warp_turns_, ceil_div(static_cast<int64_t>(threads_.size()), warp_size));
      for (const size_t warp : warp_turns_) run_warp(warp * warp_size);
      require_together(0, threads_.size(), "divergent barrier");
    } while (threads_[0].state == State::at_barrier);
  }

  // The rest is called on a thread's fiber.

  std::byte* shared() const { return shared_.get(); }
  size_t shared_bytes() const { return shared_bytes_; }
  Thread& current() const { return *current_; }

  void wait(State state, Site site = {}, void (*instruction)(void* const*) = nullptr, void* operands = nullptr) {
    current_->state = state;
    current_->site = site;
    current_->instruction = instruction;
    operands_[current_ - threads_.data()] = operands;
    current_->fiber->suspend();
  }

  // The thread is never resumed.
  void fault(const char* reason) {
    fault_ = reason;
    wait(State::faulted);
  }

 private:
  static void fiber_main(transfer_t from) {
    static_cast<Fiber*>(from.data)->arrive(from);
    for (;;) {
      running->body_();
      if (!running->current().copies.empty()) running->fault("a thread exited with a cp.async in flight");
      running->wait(State::exited);
    }
  }

  void run_warp(size_t first) {
    const size_t lanes = std::min<size_t>(warp_size, threads_.size() - first);
    arrange(lane_turns_, lanes);
    for (;;) {
      bool instruction = false;
      for (const size_t lane : lane_turns_) {
        take_turn(threads_[first + lane]);
        instruction |= threads_[first + lane].state == State::at_warp_instruction;
      }
      if (!instruction) return;
      if (lanes < warp_size) throw Fault("a warp instruction in a warp of fewer than 32 threads");
      require_together(first, lanes, "divergent warp instruction");
      threads_[first].instruction(&operands_[first]);
    }
  }

  void take_turn(Thread& thread) {
    if (!thread.fiber) {
      if (idle_fibers.empty()) idle_fibers.push_back(std::make_unique<Fiber>(fiber_main));
      thread.fiber = std::move(idle_fibers.back());
      idle_fibers.pop_back();
    }
    current_ = &thread;
    threadIdx = thread.index;
    thread.fiber->resume();
    if (thread.state == State::faulted) throw Fault(fault_);
    if (thread.state == State::exited) idle_fibers.push_back(std::move(thread.fiber));
  }

  void require_together(size_t first, size_t count, const char* fault) const {
    const Thread& leader = threads_[first];
    for (size_t i = first + 1; i < first + count; ++i) {
      const Thread& other = threads_[i];
      if (other.state == leader.state && other.site == leader.site && other.instruction == leader.instruction) continue;
      throw Fault(std::string(fault) + ": " + describe(leader) + ", but " + describe(other));
    }
  }

  const std::function<void()>& body_;
  Order order_ = settings().order;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  size_t shared_bytes_;
  std::unique_ptr<std::byte[]> shared_;
  std::vector<Thread> threads_;
  std::vector<void*> operands_;  // Of each thread's warp instruction.
  std::vector<size_t> warp_turns_, lane_turns_;
  Thread* current_ = nullptr;
  const char* fault_ = "";
};

}  // namespace

void run_grid(const Shape& shape, const std::function<void()>& thread_body) {
  Block block(shape, thread_body);
  gridDim = shape.blocks;
  blockDim = shape.threads;
  std::vector<size_t> turns;
  const size_t blocks = size_t{gridDim.x} * gridDim.y * gridDim.z;
  block.arrange(turns, blocks);
  for (const size_t turn : turns) {
    if (std::min(turn, blocks - 1 - turn) >= settings().blocks_at_each_end) continue;
    blockIdx = Block::unflatten(turn, gridDim);
    block.run();
  }
}

void* shared_memory() { return running->shared(); }

void barrier(Site site) { running->wait(State::at_barrier, site); }

void warp_instruction(void (*execute)(void* const*), void* operands, Site site) {
  running->wait(State::at_warp_instruction, site, execute, operands);
}

void check_shared_row(const void* row) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(row) - reinterpret_cast<uintptr_t>(running->shared());
  if (offset >= running->shared_bytes() || offset + 16 > running->shared_bytes()) {
    running->fault("an address lies outside shared memory");
  }
  if (offset % 16 != 0) running->fault("a shared address is not aligned to 16 bytes");
}

void copy_async(void* shared, const void* global, const Registers& value) {
  check_shared_row(shared);
  if (reinterpret_cast<uintptr_t>(global) % 16 != 0) running->fault("a global address is not aligned to 16 bytes");
  std::memset(shared, poison, sizeof value);
  running->current().copies.push_back({shared, value});
}

void wait_for_copies() {
  for (const Thread::Copy& copy : running->current().copies) std::memcpy(copy.target, &copy.value, sizeof copy.value);
  running->current().copies.clear();
}

}  // namespace tacit::emulator
