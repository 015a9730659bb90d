// One block of memory for all the ranks of a machine.
#pragma once

#include <memory>
#include <optional>

#include "engine/communicator.h"

namespace tacit {

struct SharedMemory {
  std::shared_ptr<std::byte> data;  // Zeros at first, and taken from the system only as they are written.
  size_t pooled_bytes;              // The sum of the sharers' own.
  Ranks sharers;
};

// All ranks call it. Each machine's block has `common_bytes`, and every rank's `own_bytes`. It has no name, so a killed
// job leaves nothing behind. All get nothing if one cannot map it, as where ranks cannot see each other's processes.
std::optional<SharedMemory> share_memory(Communicator& world, size_t common_bytes, size_t own_bytes);

}  // namespace tacit
