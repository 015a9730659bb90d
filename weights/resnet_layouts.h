// What other libraries call a ResNet's tensors, and how they lay them out.
#pragma once

#include "weights/foreign_network.h"

namespace tacit {

// A file's tensors under torchvision's names, after whatever prefix they had, and in its layouts.
struct RenamedTensors {
  NamedArrays arrays;                                // fp32
  std::map<std::string, std::string> names_in_file;  // By those names.
  bool of_transformers = false;
  // By the prefix of each ResNet that was an nn.Sequential, the number of children before its first stage.
  std::map<std::string, int> stem_children;
};

// Tensors that are no ResNet's keep their names.
RenamedTensors as_torchvision(NamedArrays tensors);

}  // namespace tacit
