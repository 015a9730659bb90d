// Chooses what an ONNX export gives beside the trunk's features: what the run was scored by.
#pragma once

#include "commands/command.h"
#include "weights/onnx_outputs.h"

namespace tacit {

// --probabilities, --mirror, and those of a vote.
SettingSpecs onnx_output_settings();

// `model` is the run's, with the input that the flags give it. A vote that no flag asked for is left out, with a
// message, if its images cannot be had or would take long. Throws InputError.
onnx::ScoredOutputs scored_outputs(const Checkpoint& run, const Model& model, Settings& settings, Observer& observer);

}  // namespace tacit
