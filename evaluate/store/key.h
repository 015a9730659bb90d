// What the store calls things: a hash so wide that no two of them will ever share one.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tacit {

struct StoreKey {
  uint64_t low = 0, high = 0;  // Both 0 for none.

  bool operator==(const StoreKey&) const = default;
  explicit operator bool() const { return *this != StoreKey(); }

  // The key of these bytes, after whatever this is the key of.
  StoreKey then(std::span<const std::byte> bytes) const;
  StoreKey then(std::string_view text) const { return then(std::as_bytes(std::span(text))); }
};

// Of the source of all code that computes features, so that no build uses what another would compute otherwise.
std::string_view source_digest();

}  // namespace tacit
