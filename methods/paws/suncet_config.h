// The YAML files of suncet, the original PAWS code, turned into settings.
#pragma once

#include "run/settings.h"

namespace tacit {

// What a config says that is no setting.
struct SuncetConfig {
  std::string stage;  // As --sel names it.
  std::filesystem::path folder;
  std::string tag;
  // The file in `folder` that a fine-tuning starts from, or that a pre-training is asked to resume. It may be empty.
  std::string start_file, start_origin;
  int64_t unlabelled_per_shard = 0;  // 0 if the config does not say.
  std::filesystem::path held_out;    // For fine_tune: the subset file that picks the best epoch, if there is one.
  bool training = true;              // Otherwise fine_tune only scores its result.
  std::vector<std::string> notes;    // For the user.
};

// Gives `settings` those values that `stage` reads. They are `tacit finetune`'s for fine_tune, and otherwise
// `tacit paws`'s. Flags come first, and --logdir stands for logging.folder. Throws InputError with the file and line.
SuncetConfig read_suncet_config(const std::filesystem::path& path, const std::string& stage, Settings& settings);

}  // namespace tacit
