// The weights that a new run starts from.
#pragma once

#include <filesystem>
#include <string>

#include "engine/state.h"
#include "weights/hub_start.h"
#include "weights/weights.h"

namespace tacit {

// Makes this model the default: it gives --arch, --width, --stem and --pixel-statistics, or a dense run's --widths. Its
// --arch-options and --resize-options lie under any that were given.
// Throws InputError for a model of the other kind.
void give_model_of(const ModelSpec& model, Settings& settings);

struct StartingWeights {
  std::string flag;  // That named them, as "--init" does.
  std::filesystem::path path;
  std::string fingerprint;           // Empty if there are none.
  Checkpoint run;                    // It has tensors on rank 0 alone.
  std::optional<HubStart> from_hub;  // On rank 0, if they were given by name.

  const ModelSpec* model() const { return fingerprint.empty() ? nullptr : &run.model; }

  // The state's initial values, with these weights where there are any. The two trunks must have the same tensors, and
  // otherwise it throws InputError. Each head but a classifier comes along if all of it fits.
  NamedArrays initial_values(const State& state, uint64_t seed) const;
};

// All ranks call it before they resolve a model. If the setting `name` is given, it gives the model of those weights.
StartingWeights load_starting_weights(Settings& settings, const std::string& name, Communicator& world,
                                      Observer& observer);

}  // namespace tacit
