// Training: by a method's own command, or by `tacit train`, which chooses for the user.
#pragma once

#include <filesystem>
#include <string>

#include "commands/command.h"
#include "methods/method.h"

namespace tacit {

// Its result comes from `Method::run`.
Command method_command(const Method& method);

Command train_command();

struct AutomaticResult : TrainingResult {
  std::string method;
  std::filesystem::path report, embeddings;  // Empty if a signal stopped the run.
};
// A training, then its report and the embeddings of all its images.
AutomaticResult run_train(Settings& flags, Watchdog& world, Observer& observer);

}  // namespace tacit
