// How much main memory this process may still take.
#pragma once

#include <cstddef>
#include <filesystem>

namespace tacit {

// The least that the machine, this process's cgroups and its rlimits leave. The first two are divided between
// `sharers`, the ranks on this machine. /proc and /sys are looked for in `root`.
size_t available_host_bytes(int sharers, const std::filesystem::path& root = "/");

// Asks for huge pages in memory that is yet to be written, which then fills faster. It may be refused.
void prefer_huge_pages(void* memory, size_t bytes);

}  // namespace tacit
