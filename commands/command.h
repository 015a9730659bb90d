// A command takes settings and returns a result. It prints nothing, so the program and the library both call it.
//
// All ranks call a command together. Where only rank 0 does the work, the others get an empty result. Bad settings and
// data throw InputError.
#pragma once

#include <cmath>
#include <string>

#include "evaluate/embedder.h"
#include "run/watch_ranks.h"

namespace tacit {

// What its help shows, and what it may be given.
struct Command {
  std::string name, summary, examples;
  SettingSpecs settings;
  bool shares_work = false;  // Among the ranks.
};

// Those of the device, the loader and the ranks.
inline SettingSpecs session_settings() {
  return joined({device_settings(), loader_settings(), {rank_timeout_setting()}});
}

// For a command that runs the network in --load.
inline SettingSpecs inference_settings(const SettingSpecs& own,
                                       FrozenEncoder::Tokens offered = FrozenEncoder::Tokens::pooled) {
  return joined({embedder_settings(offered), own, session_settings()});
}

// As many as single precision holds of a cosine or a probability.
inline double six_decimals(double value) { return std::round(1e6 * value) / 1e6; }

}  // namespace tacit
