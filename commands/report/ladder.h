// The parts of a report that tell what `tacit train` tried, as markup.
#pragma once

#include "run/ladder_record.h"

namespace tacit {

// A card with the rung that was kept and its score, and then `notes`, which is markup.
std::string ladder_headline(const LadderRecord& ladder, const std::string& notes);

// A table of the rungs.
std::string ladder_section(const LadderRecord& ladder);

}  // namespace tacit
