// What `audit` and `select` share: all ranks embed the images, and rank 0 goes on alone.
#pragma once

#include "commands/command.h"

namespace tacit {

// `inference_settings`, with --no-store and a default for --load.
SettingSpecs curating_settings(const SettingSpecs& own);

// Those of --load. Without it, images get DINOv2-small, and files of features need none. All ranks call it together.
Checkpoint curating_weights(const std::vector<std::filesystem::path>& inputs, Settings& settings, Communicator& world,
                            Observer& observer);

// Of each list of sets, which count as one.
struct Embeddings {
  std::vector<Features> features;  // On rank 0 alone.
  PixelFormat pixels;              // As the network read them.
};
// All ranks call it together. Throws InputError if a list has no readable image.
Embeddings embed_on_all_ranks(const std::vector<std::vector<DatasetPtr>>& lists, Checkpoint weights, Settings& settings,
                              Communicator& world, Observer& observer);

// For the work of rank 0.
struct LoneSession {
  LoneSession(Settings& settings, Observer& observer);

  SingleProcess alone;
  Session session;
  int threads;
};

}  // namespace tacit
