#include "tools/cli/nccl_defaults.h"

#include <cstdlib>
#include <fstream>
#include <string>

namespace tacit::cli {
namespace {

// NCCL reads lines of NAME=VALUE from these two files, and the environment stands above both.
bool is_in_nccl_files(const std::string& name) {
  const char *named = std::getenv("NCCL_CONF_FILE"), *home = std::getenv("HOME");
  const std::string own = named != nullptr ? named : std::string(home != nullptr ? home : "") + "/.nccl.conf";
  for (const char* path : {own.c_str(), "/etc/nccl.conf"}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with(name + "=")) return true;
    }
  }
  return false;
}

}  // namespace

// Across machines, a graph that mixes small collectives with large ones on registered buffers can hang. Sums made
// inside an NVLink switch need not repeat exactly.
void prefer_plain_collectives() {
  for (const char* name : {"NCCL_GRAPH_REGISTER", "NCCL_NVLS_ENABLE"}) {
    if (!is_in_nccl_files(name)) setenv(name, "0", 0);
  }
}

}  // namespace tacit::cli
