#pragma once

#include "commands/command.h"

namespace tacit {

Command knn_command();

struct KnnResult {
  int64_t images = 0, k = 0;
  Scores scores;
};
KnnResult run_knn(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
