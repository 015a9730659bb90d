#pragma once

#include <cstring>
#include <span>

#include "engine/random.h"

namespace tacit {

// Eight bytes at a time, for whole images. Pass an earlier result as `hash` to go on from it.
inline uint64_t hash_bytes(std::span<const uint8_t> bytes, uint64_t hash) {
  hash = mix_bits(hash + bytes.size());
  for (; bytes.size() >= sizeof hash; bytes = bytes.subspan(sizeof hash)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    hash = mix_bits(hash + word);
  }
  for (const uint8_t byte : bytes) hash = mix_bits(hash + byte);
  return hash;
}

}  // namespace tacit
