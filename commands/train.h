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
  std::string start;                         // The weights that it began from, or "none".
  std::string kept;                          // The rung that it delivers, or for one training the method.
};
// A ladder or one training, and then the report and the embeddings.
AutomaticResult run_train(Settings& flags, Watchdog& world, Observer& observer);

}  // namespace tacit
