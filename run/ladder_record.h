// What `tacit train` tried, and what it kept: a run folder's ladder.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tacit {

struct Rung {
  std::string name;                 // One word, such as "propagation".
  std::string what;                 // The same in a phrase.
  std::optional<double> top1;       // In percent, on labels that it did not train on,
  int64_t labels = 0;               // of which there were so many.
  std::optional<double> agreement;  // In percent, with the best rung before it, on images without a label.
  double seconds = 0;
  bool taken = false;  // Whether it replaced the best rung before it,
  std::string reason;  // and why, in a phrase.
};

struct LadderRecord {
  // Nothing if the folder has none. Throws InputError for a damaged one.
  static std::optional<LadderRecord> read(const std::filesystem::path& run);
  static std::string file_name() { return "ladder.json"; }
  // Replaces the file atomically.
  void write(const std::filesystem::path& run) const;

  // The last rung that was taken, which is the run's model. Null before the first.
  const Rung* kept() const;

  std::string start;   // The weights that it began from.
  std::string inputs;  // Fingerprints of those, the images and the labels.
  std::vector<Rung> rungs;
  std::string ending;  // Why it climbed no further. Empty while it climbs.
};

}  // namespace tacit
