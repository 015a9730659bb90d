#include "dist/together.h"

#include <algorithm>

namespace tacit {
namespace {

template <class T>
T roots(Communicator& world, T value, int root = 0) {
  world.broadcast(std::as_writable_bytes(std::span(&value, 1)), root);
  return value;
}

void broadcast_sequence(Communicator& world, auto& sequence, int root = 0) {
  sequence.resize(roots(world, sequence.size(), root));
  world.broadcast(std::as_writable_bytes(std::span(sequence)), root);
}

void broadcast_map(Communicator& world, auto& map, const auto& broadcast_value) {
  const bool is_root = world.ranks().rank == 0;
  if (!is_root) map.clear();
  auto entry = map.begin();
  for (size_t left = roots(world, map.size()); left > 0; --left) {
    std::string name = is_root ? (entry++)->first : "";
    broadcast_sequence(world, name);
    broadcast_value(map[name]);
  }
}

}  // namespace

void together(Communicator& world, const std::function<void()>& work) {
  std::string message;
  enum class Outcome : uint8_t { done, bad_input, out_of_memory } outcome = Outcome::done;
  try {
    work();
  } catch (const InputError& error) {
    message = error.what();
    outcome = dynamic_cast<const OutOfMemory*>(&error) ? Outcome::out_of_memory : Outcome::bad_input;
  }
  const std::vector<Outcome> outcomes = gather(world, std::vector{outcome});
  const auto first = std::ranges::find_if(outcomes, [](Outcome theirs) { return theirs != Outcome::done; });
  if (first == outcomes.end()) return;
  const auto rank = static_cast<int>(first - outcomes.begin());
  broadcast(world, message, rank);
  if (rank != 0) message = "on rank " + std::to_string(rank) + ", " + message;
  if (*first == Outcome::out_of_memory) throw Shared<OutOfMemory>(message);
  throw Shared<InputError>(message);
}

void barrier(Communicator& world) {
  const std::byte mine{};
  std::vector<std::byte> all(world.ranks().count);
  world.all_gather({&mine, 1}, all.data());
}

std::vector<std::byte> gather_bytes(Communicator& world, std::span<const std::byte> mine) {
  const size_t size = mine.size();
  std::vector<size_t> sizes(world.ranks().count);
  world.all_gather(std::as_bytes(std::span(&size, 1)), reinterpret_cast<std::byte*>(sizes.data()));

  const size_t longest = std::ranges::max(sizes);
  std::vector<std::byte> padded(mine.begin(), mine.end()), all(longest * sizes.size()), joined;
  padded.resize(longest);
  world.all_gather(padded, all.data());
  for (size_t rank = 0; rank < sizes.size(); ++rank) {
    const std::span piece = std::span(all).subspan(rank * longest, sizes[rank]);
    joined.insert(joined.end(), piece.begin(), piece.end());
  }
  return joined;
}

void broadcast(Communicator& world, std::string& text, int root) { broadcast_sequence(world, text, root); }

void broadcast(Communicator& world, std::map<std::string, std::string>& texts) {
  broadcast_map(world, texts, [&](std::string& text) { broadcast_sequence(world, text); });
}

void broadcast(Communicator& world, NamedArrays& arrays) {
  broadcast_map(world, arrays, [&](Array& array) {
    array.dtype = roots(world, array.dtype);
    broadcast_sequence(world, array.shape);
    broadcast_sequence(world, array.bytes);
  });
}

}  // namespace tacit
