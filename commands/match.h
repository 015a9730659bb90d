#pragma once

#include <filesystem>
#include <optional>

#include "commands/command.h"
#include "data/sources/image_list.h"

namespace tacit {

Command match_command();

struct MatchResult {
  Array flow;     // fp32 [height, width, 2]: from each pixel of the source to its place in the target, as (x, y).
  Array picture;  // 8-bit [height, width, 3]
  std::filesystem::path flow_file, picture_file;  // Empty without --out.
  Array kept;                                     // 8-bit [height, width]: 1 where the match holds in both directions.
  std::filesystem::path kept_file;                // Empty without --kept.
};
// Pixels in memory take the place of the settings "source" and "target".
MatchResult run_match(Settings& settings, Communicator& world, Observer& observer,
                      const std::optional<BareImage>& source = {}, const std::optional<BareImage>& target = {});

}  // namespace tacit
