// The first rank of a machine makes a memfd, which unlike /dev/shm has no size limit in a container, and the others
// open it through /proc.
#include "dist/shared_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <random>

#include "dist/together.h"

namespace tacit {
namespace {

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

struct Sharer {
  std::array<char, 256> host{};
  size_t bytes;
};

// Where the memfd is. A process in another container may have the same id, and never the same token.
struct Offer {
  pid_t process;
  int descriptor;
  uint64_t token;

  std::string name() const { return fmt::format("tacit-{:x}", token); }
};

// These limits are a process's own, and the whole block would count against them.
bool has_size_limit() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_FSIZE}, [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
  });
}

std::shared_ptr<std::byte> map_offer(const Offer& offer, size_t bytes) {
  const std::string path = fmt::format("/proc/{}/fd/{}", offer.process, offer.descriptor);
  std::error_code absent;
  if (!std::filesystem::read_symlink(path, absent).string().starts_with("/memfd:" + offer.name())) return nullptr;
  const OpenFile file(std::fopen(path.c_str(), "r+e"), std::fclose);
  if (!file || ftruncate(fileno(file.get()), static_cast<off_t>(bytes)) != 0) return nullptr;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fileno(file.get()), 0);
  if (memory == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr): the system's macro.
  return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
}

}  // namespace

std::optional<SharedMemory> share_memory(Communicator& world, size_t common_bytes, size_t own_bytes) {
  Sharer mine{.bytes = own_bytes};
  gethostname(mine.host.data(), mine.host.size() - 1);
  SharedMemory shared{.pooled_bytes = 0, .sharers = {0, 0}};
  int first = 0;
  for (int rank = 0; const Sharer& other : gather(world, std::vector{mine})) {
    if (other.host == mine.host) {
      if (shared.sharers.count == 0) first = rank;
      if (rank == world.ranks().rank) shared.sharers.rank = shared.sharers.count;
      ++shared.sharers.count;
      shared.pooled_bytes += other.bytes;
    }
    ++rank;
  }

  Offer offer{getpid(), -1, std::random_device()()};
  if (shared.sharers.rank == 0) offer.descriptor = memfd_create(offer.name().c_str(), MFD_CLOEXEC);
  const OpenFile held(offer.descriptor >= 0 ? fdopen(offer.descriptor, "r") : nullptr, std::fclose);
  offer = gather(world, std::vector{offer})[first];
  if (!has_size_limit()) shared.data = map_offer(offer, common_bytes + shared.pooled_bytes);
  return on_all_ranks(world, shared.data != nullptr) ? std::optional(shared) : std::nullopt;
}

}  // namespace tacit
