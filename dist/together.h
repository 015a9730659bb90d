// Keeping ranks in agreement on the host: about values, and about failure.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "engine/array.h"
#include "engine/communicator.h"
#include "engine/error.h"

namespace tacit {

// Marks an exception that every rank throws at the same point, so one can report it and all can leave in order.
struct OnAllRanks {};

template <class Error>
struct Shared : Error, OnAllRanks {
  using Error::Error;
};

// Runs `work`, which must make no collective call. If it throws InputError on any rank, all throw
// the first such rank's message.
void together(Communicator& world, const std::function<void()>& work);

// Returns when all ranks have called it.
void barrier(Communicator& world);

// Every rank's values, in rank order. The counts may differ.
std::vector<std::byte> gather_bytes(Communicator& world, std::span<const std::byte> mine);

template <class T>
std::vector<T> gather(Communicator& world, const std::vector<T>& mine) {
  static_assert(std::is_trivially_copyable_v<T>);
  const std::vector<std::byte> bytes = gather_bytes(world, std::as_bytes(std::span(mine)));
  std::vector<T> all(bytes.size() / sizeof(T));
  if (!all.empty()) std::memcpy(all.data(), bytes.data(), bytes.size());
  return all;
}

// Whether the condition holds on every rank.
inline bool on_all_ranks(Communicator& world, bool condition) {
  return std::ranges::min(gather(world, std::vector<uint8_t>{condition})) != 0;
}

// Each gives all ranks the root's value.
void broadcast(Communicator& world, std::string& text, int root = 0);
void broadcast(Communicator& world, std::map<std::string, std::string>& texts);
void broadcast(Communicator& world, NamedArrays& arrays);

}  // namespace tacit
