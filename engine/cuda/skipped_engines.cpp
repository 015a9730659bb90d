#include "engine/cuda/skipped_engines.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "engine/error.h"

namespace tacit::cuda {
namespace {

constexpr std::array<std::string_view, 3> pass_prefixes{"forward:", "data-gradient:", "weight-gradient:"};

}  // namespace

SkippedEngines::SkippedEngines() {
  const char* variable = std::getenv("TACIT_SKIP_ENGINES");
  std::string text = variable != nullptr ? variable : "";
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const std::string_view prefix = std::string_view(word).substr(0, word.find(':') + 1);
    int64_t index = -1;
    const char* end = word.data() + word.size();
    const bool is_number = std::from_chars(word.data() + prefix.size(), end, index).ptr == end && index >= 0;
    if (!is_number || (!prefix.empty() && std::ranges::count(pass_prefixes, prefix) == 0)) {
      throw InputError(
          fmt::format("TACIT_SKIP_ENGINES holds '{}'. List cuDNN's engines by number, each alone or after forward:, "
                      "data-gradient: or weight-gradient:.",
                      word));
    }
    for (size_t pass = 0; pass < pass_prefixes.size(); ++pass) {
      if (prefix.empty() || prefix == pass_prefixes[pass]) engines_.emplace(static_cast<Pass>(pass), index);
    }
  }
}

std::string SkippedEngines::remedy(Pass pass, int64_t index) {
  return fmt::format("Add {}{} to TACIT_SKIP_ENGINES to pass over it.", pass_prefixes[static_cast<size_t>(pass)],
                     index);
}

}  // namespace tacit::cuda
