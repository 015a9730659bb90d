// Which network to take from a file that holds several.
#pragma once

#include <set>

#include "weights/foreign_network.h"

namespace tacit {

struct NetworkCandidates {
  std::string_view kind;           // "ResNet" or "ViT", for messages.
  std::set<std::string> prefixes;  // Of each network's tensors. There is at least one.
  std::set<std::string> numbered;  // Those that are an nn.Sequential, as a named network's layers are often reused.
  bool prefers_teacher = false;    // If it has its student's shape, and so is its moving average.
};

// Sets `prefix` and `passed_over`. It takes the trained network and not its moving average, and of a list the first.
// Throws InputError, naming `file`, where the names do not decide and the networks differ.
void choose_network(ForeignNetwork& network, const NetworkCandidates& candidates, const NamedArrays& tensors,
                    std::string_view file);

}  // namespace tacit
