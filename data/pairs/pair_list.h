// Which files make up each pair of a set.
#pragma once

#include <filesystem>
#include <vector>

namespace tacit {

struct PairPaths {
  std::filesystem::path source, target;
  std::filesystem::path source_mask, target_mask;  // Empty where all is foreground.
  std::filesystem::path flow;
  std::filesystem::path geodesics;  // Empty for none.
};

// At least one, from whatever `holds_pairs` accepts. Every file exists. Throws InputError.
std::vector<PairPaths> list_pairs(const std::filesystem::path& path, bool with_geodesics);

}  // namespace tacit
