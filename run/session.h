// Where a command runs: its ranks, its device and its precision, resolved from the settings.
#pragma once

#include "data/loader.h"
#include "engine/program.h"
#include "run/data_settings.h"
#include "run/observer.h"
#include "run/settings.h"

namespace tacit {

// --device, --precision, --threads, --tuning and the switches that turn optimisations off.
SettingSpecs device_settings();
// Refuses --precision int8.
void require_precision_for_training(const Settings& settings);
// --without, and what it leaves on. Throws InputError.
SettingSpec without_setting();
Speedups speedups_of(Settings& settings);
// --loader-threads, --cache-mib, --max-unreadable and `data_settings`.
SettingSpecs loader_settings();

// Whether --device names a GPU, or is auto on a machine that has one. For defaults that are needed before a Session.
bool wants_gpu(Settings& settings);

// Opens --data and --val. Throws InputError.
Splits open_data(Settings& settings);

struct Session {
  // All ranks call it together. Throws InputError. On a CPU, auto keeps the `earlier_precision` of a resumed run.
  Session(Settings& settings, Communicator& world, Observer& observer, const TuningRecord& tuning = {},
          const std::string& earlier_precision = "");

  // The device memory that this rank may plan with.
  size_t spare_bytes() const;
  // Throws OutOfMemory on all ranks if any lacks this much device memory. `remedy` is given what there is.
  void require_memory(size_t bytes, const std::function<std::string(size_t available)>& remedy) const;

  Communicator& world;
  Observer& observer;
  std::unique_ptr<Backend> backend;
  DType precision = DType::f32;
  std::string precision_name;  // As --precision has it: in memory, tf32 is fp32 and int8 is bf16.
  ProgramOptions program;
  MemorySaving saving;   // For the training step.
  LoaderOptions loader;  // All but the views, the batch and the order.
};

}  // namespace tacit
