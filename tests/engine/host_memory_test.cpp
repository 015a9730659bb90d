// How much memory the machine has for a run.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "engine/host_memory.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

TEST_CASE("the memory at hand is the least that the machine and every cgroup above the process leave") {
  const fs::path root = fs::temp_directory_path() / ("tacit-cgroups-" + std::to_string(getpid()));
  const auto write = [&](const fs::path& file, const std::string& text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  CHECK(available_host_bytes(2, root) == 4000 * 1024);

  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "300000\n");
  write("sys/fs/cgroup/job/memory.current", "250000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 100000\ninactive_file 120000\nactive_file 30000\n");
  CHECK(available_host_bytes(1, root) == 200000);
  write("sys/fs/cgroup/job/memory.current", "999000\n");
  CHECK(available_host_bytes(1, root) == 0);

  // In a container of version 1, the group's own folder is the mount's top.
  write("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/name\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "500000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "150000\n");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50000\n");
  CHECK(available_host_bytes(4, root) == 100000);
  fs::remove_all(root);
}

}  // namespace
}  // namespace tacit
