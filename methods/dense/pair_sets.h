// The pairs that a dense run trains and is scored on: files, warped photographs, or the generator's.
#pragma once

#include "methods/dense/protocol.h"

namespace tacit {

// Which pairs, how they and their pixels are read, --network and --search-size. Training adds --data and --val.
SettingSpecs pair_settings();

struct DensePairs {
  std::shared_ptr<const PairSet> train;
  bool endless = true;    // `train` has more pairs than a run can use.
  bool relit = false;     // Its pairs have changes of light already, unless --no-augment is given.
  PairProtocol protocol;  // It says whether the network is local.
  std::string description, how_scored;
  std::vector<std::string> notes;  // What was left out, and why.
};

// All throw InputError.
// Those of --data. Null for rendered pairs.
DatasetPtr images_of_dense_pairs(Settings& settings);
DensePairs open_dense_pairs(Settings& settings);
// What a run with these settings is scored on: its own pairs, or those in `path`.
PairProtocol pair_protocol_of_run(const SettingTexts& recorded, const std::filesystem::path& path = {});

}  // namespace tacit
