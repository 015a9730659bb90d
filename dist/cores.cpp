#include "dist/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "dist/together.h"
#include "dist/world.h"

namespace tacit {
namespace {

struct Placement {
  std::array<char, 256> host{};
  cpu_set_t cores{};
};

// In cores, or infinite.
double cgroup_quota() {
  double quota = 0, period = 0;
  std::ifstream file("/sys/fs/cgroup/cpu.max");  // "max 100000" when there is none.
  return file >> quota >> period ? quota / period : INFINITY;
}

}  // namespace

int cores_of_this_machine() {
  cpu_set_t own{}, launchers{};
  sched_getaffinity(0, sizeof own, &own);
  sched_getaffinity(getppid(), sizeof launchers, &launchers);
  return std::max(
      1, static_cast<int>(std::min<double>(CPU_COUNT(launched_as_rank() ? &launchers : &own), cgroup_quota())));
}

int cores_for_this_rank(Communicator& world) {
  Placement mine;
  gethostname(mine.host.data(), mine.host.size() - 1);
  sched_getaffinity(0, sizeof mine.cores, &mine.cores);
  const std::vector<Placement> all = gather(world, std::vector{mine});

  double share = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &mine.cores)) continue;
    const auto users = std::ranges::count_if(
        all, [&](const Placement& other) { return other.host == mine.host && CPU_ISSET(core, &other.cores); });
    share += 1 / static_cast<double>(users);
  }
  share = std::min(share, cgroup_quota() / world.local_ranks().count);
  return std::max(1, static_cast<int>(share + 1e-6));
}

}  // namespace tacit
