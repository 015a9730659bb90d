// Weights that a command starts from: --load and --init.
#pragma once

#include "engine/communicator.h"
#include "train/observer.h"
#include "train/storage/checkpoint.h"

namespace tacit {

// From a run folder, a checkpoint, or another framework's file or model folder, which is recognised by its content.
// The network's tensors are called "encoder.*", and `settings` name its model. `method` is empty for an import.
// Throws InputError, which starts with `flag`.
Checkpoint load_weights(const std::filesystem::path& path, const std::string& flag, Observer& observer);
// Rank 0 reads them, and all ranks get them, or the same error.
Checkpoint load_weights_on_all_ranks(const std::filesystem::path& path, const std::string& flag, Communicator& world,
                                     Observer& observer);

// --load, and what can override its record of its input: --image-size, --pixel-statistics and --framing.
SettingSpecs load_settings();
void override_input(SettingTexts& weights_settings, Settings& settings);

// Makes the model of these weights the default: it gives --arch, --width, --stem and --pixel-statistics, or a dense
// run's --widths. Throws InputError for weights of the other kind.
void give_model_of(const SettingTexts& weights_settings, Settings& settings);

// All ranks call it before they resolve a model. If the setting `name` is given, it gives the model of those weights,
// and returns them, with their tensors on rank 0 alone.
struct StartingWeights {
  std::string fingerprint;  // Empty if there are none.
  Checkpoint run;
};
StartingWeights load_starting_weights(Settings& settings, const std::string& name, Communicator& world,
                                      Observer& observer);

// The trunk must be whole. Each head but a classifier comes along if it fits, and a key encoder starts as the encoder
// does.
void take_weights(const NamedArrays& source, const std::filesystem::path& path, NamedArrays& arrays,
                  const std::string& flag = "--init");

}  // namespace tacit
