// What a program lends to tacit, and how it hears back. The library never prints, exits or handles signals.
//
// Bad settings or data throw InputError, a wrong argument std::invalid_argument, and a failure while running
// std::runtime_error. An object serves one thread at a time; different objects and calls may run at once.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "tacit/error.h"

#define TACIT_API __attribute__((visibility("default")))

namespace tacit {
namespace v2 {}                 // namespace v2
#ifndef TACIT_BUILDING_LIBRARY  // The engine has other uses for some of these names.
using namespace v2;
#endif
}  // namespace tacit

namespace tacit::v2 {

// As in "0.1.0".
TACIT_API std::string version();

// The program's flags without their leading dashes: {{"data", "photos/"}, {"batch", "64"}, {"v2", "true"}}.
using Settings = std::map<std::string, std::string>;
using Metrics = std::map<std::string, double>;

// The processes that train together. All of them make the same calls.
class TACIT_API World {
 public:
  // This process alone.
  World();
  // All that mpirun or srun started, and otherwise this one. If it has to start MPI, its last copy finalises it.
  static World launched();
  // The ranks of your communicator: pass MPI_Comm_c2f(communicator). tacit's messages never meet yours.
  static World of(int communicator);

  int rank() const;
  int size() const;

 private:
  friend struct Access;
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

// A finished step.
struct Progress {
  int64_t step = 0, last_step = 0, epoch = 0;  // Counted from 1.
  double rate = 0;
  Metrics metrics;  // Means over the ranks: "loss", and the method's own.
};

// The call was ended by `Context::should_stop`. A training has saved its steps, and the same call resumes it.
class TACIT_API Stopped : public std::runtime_error {
 public:
  Stopped() : std::runtime_error("stopped on request") {}
};

// Every member is optional. Functions are called on the caller's thread, unless they say otherwise.
struct Context {
  World world = {};
  // A cudaStream_t to compute on, which belongs to the GPU that the "device" setting names. It must be one that CUDA
  // graphs can capture, so not the legacy stream.
  void* cuda_stream = nullptr;

  std::function<void(const std::string& line)> on_message = {};  // On rank 0: what was chosen, and scores.
  std::function<void(const std::string& line)> on_warning = {};
  std::function<void(const Progress&)> on_step = {};
  std::function<bool()> should_stop = {};  // Asked after each batch. One rank's answer stops all.
  // Called on another thread when a rank has died or hangs. The training may then never return, so end the process.
  std::function<void(const std::string& reason)> on_rank_lost = {};
};

}  // namespace tacit::v2
