// Where a run from a suncet config lives, and the files that it leaves in logging.folder.
//
// Several runs share that folder. The first pre-training has it for its run folder, and any other run has a subfolder
// that is named after its tag and its stage.
#pragma once

#include "methods/method.h"
#include "methods/paws/suncet_config.h"

namespace tacit {

std::filesystem::path run_folder_of(const SuncetConfig& config);

// The checkpoint that stands for the run: {tag}-latest, {tag}-fine-tune or {tag}-fine-tune-SNN.
std::filesystem::path result_of(const SuncetConfig& config);

// The config's start file, where a name.safetensors stands in for a name.pth.tar. Throws InputError if it is missing.
std::filesystem::path find_start_file(const SuncetConfig& config);

// `method`, with suncet's named checkpoints and its log for each rank.
Method with_suncet_files(Method method, const SuncetConfig& config);

// `tacit finetune` with suncet's 256 images and own batch-norm statistics for each shard, and its choice of an epoch.
Method suncet_classifier_method(const SuncetConfig& config, int64_t shards);

}  // namespace tacit
