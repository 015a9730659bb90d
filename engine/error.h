#pragma once

#include <stdexcept>

namespace tacit {

// Something the user can put right: a flag, a config, the data, the choice of device. The message
// names it, the cause and the remedy. A mistake in a graph is std::invalid_argument, and a failure
// while running is std::runtime_error.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The work was refused, as it needs more memory than the device, the cgroup or the rlimits leave.
class OutOfMemory : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace tacit
