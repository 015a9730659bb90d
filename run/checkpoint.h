// All of a run's state at one step. It holds no time and no path, so equal runs give equal files.
#pragma once

#include "engine/array.h"
#include "engine/backend.h"
#include "engine/communicator.h"
#include "engine/error.h"
#include "io/safetensors.h"
#include "run/epoch_tally.h"
#include "run/model_spec.h"
#include "run/settings.h"

namespace tacit {

// The runs of a method that a user of the library defines are recorded under this, and then its name.
inline constexpr std::string_view custom_method_prefix = "custom-";

struct Checkpoint {
  static constexpr int format_version = 1;

  std::string method;
  int64_t step = 0;  // Steps taken.
  double loss = 0;   // At the last of them.
  SettingTexts settings;
  std::string data;  // The training set's fingerprint, then a dash and that of each other stream's images.
  std::string init;  // The fingerprint of the weights that the run started from, if it was given any.
  TuningRecord tuning;
  NamedArrays tensors;

  ModelSpec model;
  // A file need not have the rest.
  bool finished = false;             // Whether `step` is the schedule's last.
  std::vector<std::string> classes;  // Of the network's outputs.
  EpochTally tally;
  std::string data_digest;  // Of all streams' images.

  // As a file holds it, with a checksum.
  Safetensors pack() &&;
  // Throws InputError, naming `path`, for a file that is damaged or not a checkpoint.
  static Checkpoint unpack(Safetensors contents, const std::filesystem::path& path);
};

// Gives every rank all of rank 0's but its tensors. All ranks call it together.
void broadcast_header(Communicator& world, Checkpoint& checkpoint);

// A checkpoint from a later release: whole, and so never to be replaced by an older one.
class NewerFormat : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace tacit
