#include "engine/host_memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <string>

namespace tacit {
namespace {

namespace fs = std::filesystem;

// The number after the word `key`, or without a key the file's first. A limit of "max" gives nothing.
std::optional<size_t> number_in_file(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

size_t left_of(size_t limit, size_t used) { return limit - std::min(limit, used); }

struct CgroupFiles {
  const char *mount, *limit, *usage;
  std::string prefix;  // Of the keys in memory.stat that count the groups below too.
};

// Cached files count as used, but give way.
size_t left_in_cgroup(const fs::path& group, const CgroupFiles& files) {
  const std::optional<size_t> limit = number_in_file(group / files.limit);
  if (!limit) return SIZE_MAX;
  size_t used = number_in_file(group / files.usage).value_or(0);
  for (const char* cached : {"active_file", "inactive_file"}) {
    used = left_of(used, number_in_file(group / "memory.stat", files.prefix + cached).value_or(0));
  }
  return left_of(*limit, used);
}

// Any group above this process's may hold the limit, as Slurm's and systemd's do. Lines are "0::PATH" in version 2,
// and "N:memory:PATH" in version 1.
size_t left_in_cgroups(const fs::path& root) {
  size_t left = SIZE_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const CgroupFiles files =
        unified ? CgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", ""}
                : CgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"};
    fs::path group = root / files.mount;
    left = std::min(left, left_in_cgroup(group, files));
    for (const fs::path& part : fs::path(line.substr(line.find(":/") + 1)).relative_path()) {
      left = std::min(left, left_in_cgroup(group /= part, files));
    }
  }
  return left;
}

size_t left_under_rlimit(int resource, const fs::path& status, const std::string& usage) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  return left_of(limit.rlim_cur, 1024 * number_in_file(status, usage).value_or(0));
}

}  // namespace

size_t available_host_bytes(int sharers, const fs::path& root) {
  const size_t machine = 1024 * number_in_file(root / "proc/meminfo", "MemAvailable:").value_or(SIZE_MAX / 1024);
  const fs::path status = root / "proc/self/status";
  return std::min({std::min(machine, left_in_cgroups(root)) / sharers, left_under_rlimit(RLIMIT_AS, status, "VmSize:"),
                   left_under_rlimit(RLIMIT_DATA, status, "VmData:")});
}

void prefer_huge_pages(void* memory, size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  if (std::align(huge_page, huge_page, memory, bytes) != nullptr) madvise(memory, bytes, MADV_HUGEPAGE);
}

}  // namespace tacit
