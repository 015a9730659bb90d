// Pairs of a posed, textured and lit figure, rendered on demand with exact flow, visibility and geodesic distances.
#pragma once

#include <filesystem>
#include <map>

#include "data/pairs/pair.h"

namespace tacit {

struct SyntheticOptions {
  // Whether the two images of a pair show one person. `mixed` draws either, equally often.
  enum class Identities { same, different, mixed };

  ImageSize size = {96, 64};
  int64_t count = 0;
  uint64_t seed = 0;
  Identities identities = Identities::mixed;
  bool held_out = false;       // Identities and poses that no set without it has, whatever the seeds.
  std::filesystem::path mesh;  // A rigged mesh, or empty for the built-in body.
};

namespace synthetic {
struct Figure;
}

// Prepares each mesh and its geodesic table once, for all the sets that use it.
class PairGenerator {
 public:
  // The threads that fill a table.
  explicit PairGenerator(int threads) : threads_(threads) {}

  // The set may outlive the generator. A pair does not depend on `count`. Throws InputError.
  std::shared_ptr<const PairSet> pairs(const SyntheticOptions& options);

 private:
  int threads_;
  std::map<std::filesystem::path, std::shared_ptr<const synthetic::Figure>> figures_;
};

}  // namespace tacit
