// What a model's config, or the settings that its training saved, tell and its tensors cannot.
#pragma once

#include <vector>

#include "data/image.h"
#include "run/settings.h"

namespace tacit {

struct ModelConfig {
  std::string library;         // "timm" or "transformers", if they describe a ViT.
  std::string arch_options;    // Those of a ViT that they state.
  std::string resnet_options;  // Those of a ResNet.
  bool whole = false;          // They leave nothing of the network to be assumed.
  ImageSize made_for;          // The images that a ViT's positions are stored for, or zeros.
  SettingTexts input;          // As far as they say how to prepare an image.

  int channels = 0;                 // Of the images, if they state that.
  std::string channels_origin;      // Where they do, as a message starts.
  std::string origin;               // What they are, if that is not the config.json of a model's folder.
  std::vector<std::string> unread;  // The keys of a config.json that is of no known library.
};

}  // namespace tacit
