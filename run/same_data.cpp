#include "run/same_data.h"

#include <fmt/core.h>

#include <algorithm>

#include "dist/together.h"
#include "engine/random.h"

namespace tacit {

void require_same_data(Communicator& world, const std::function<uint64_t()>& digest, const std::string& what) {
  if (world.ranks().count == 1) return;
  const std::vector<uint64_t> all = gather(world, std::vector{digest()});
  const auto other = std::ranges::find_if(all, [&](uint64_t theirs) { return theirs != all.front(); });
  if (other == all.end()) return;
  throw Shared<InputError>(
      fmt::format("on rank {}, {} holds other images than on rank 0. Give every machine the same copy.",
                  other - all.begin(), what));
}

void require_same_images(Communicator& world, const std::vector<DatasetPtr>& sets, const std::string& what) {
  require_same_data(
      world, [&] { return digest_of(sets); }, what);
}

Splits open_on_all_ranks(Communicator& world, const std::string& what, const std::function<Splits()>& open) {
  Splits data;
  together(world, [&] { data = open(); });
  require_same_images(world, {data.train, data.rest}, what);
  require_same_images(world, {data.val}, "the validation split of " + what);
  return data;
}

uint64_t digest_of(const std::vector<DatasetPtr>& sets) {
  uint64_t digest = 0;
  for (const auto& set : sets) digest = mix_bits(digest + 1 + (set ? set->digest() : 0));
  return digest;
}

}  // namespace tacit
