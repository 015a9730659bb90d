// The labelled images of each step: how many, of which classes, and how common those classes are.
#pragma once

#include "data/class_sampler.h"
#include "engine/communicator.h"
#include "run/settings.h"

namespace tacit {

// --shards, --classes-per-batch, --support-images and --disjoint-classes.
SettingSpecs support_settings();

// By default a step has about `wanted` images. `labelled` is null for --fake. Throws InputError.
ClassBatch resolve_supports(Settings& settings, const Dataset* labelled, int64_t wanted, Ranks ranks);

// Each class's share of the unlabelled images by --prior, or nothing without it. Throws InputError.
std::vector<double> resolve_prior(Settings& settings, const Dataset& labelled);

}  // namespace tacit
