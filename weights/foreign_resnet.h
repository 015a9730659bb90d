// Finds a ResNet among the tensors of another framework's file, and gives them torchvision's names and layouts.
#pragma once

#include <string_view>

#include "engine/array.h"
#include "run/settings.h"

namespace tacit {

struct ForeignNetwork {
  struct Tensor {
    std::string name_in_file;
    Array array;  // fp32
  };

  std::map<std::string, Tensor> trunk;
  NamedArrays heads;                  // "fc.*" and "pred.*"
  std::string prefix;                 // That the file puts before these names, as in "state_dict.module.encoder_q.".
  std::vector<std::string> left_out;  // Other parts under that prefix.
  SettingTexts settings;              // Of the model that the tensors suggest.
};

// Of a pair of networks it takes the trained one, and not its moving average. Throws InputError, naming `file`.
ForeignNetwork find_resnet(NamedArrays tensors, std::string_view file);

}  // namespace tacit
