#include "evaluate/store/key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

namespace tacit {

StoreKey StoreKey::then(std::span<const std::byte> bytes) const {
  const XXH128_hash_t own = XXH3_128bits(bytes.data(), bytes.size());
  const std::array<uint64_t, 4> both{low, high, own.low64, own.high64};
  const XXH128_hash_t key = XXH3_128bits(both.data(), sizeof both);
  return {key.low64, key.high64};
}

}  // namespace tacit
