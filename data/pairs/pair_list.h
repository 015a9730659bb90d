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
  // What some benchmarks add to the flow. Each may be empty.
  std::filesystem::path occluded, invalid;  // Images: white where the target hides a pixel, or its flow is not known.
  std::filesystem::path visible_flow;       // A flow that is known only where the target shows the pixel.
};

// At least one, from whatever `holds_pairs` accepts. Every file exists. Throws InputError.
std::vector<PairPaths> list_pairs(const std::filesystem::path& path, bool with_geodesics);

}  // namespace tacit
