#include "tools/cli/check_output.h"

#include <fmt/core.h>

#include <algorithm>

#include "io/inert_text.h"

namespace tacit::cli {
namespace {

// A heading with the count, then the first few items. --json has them all.
void print_list(std::string_view heading, const auto& items, const auto& describe) {
  constexpr size_t shown = 20;
  fmt::print(stderr, "{}: {}\n", heading, items.size());
  for (size_t i = 0; i < std::min(items.size(), shown); ++i) fmt::print(stderr, "  {}\n", inert(describe(items[i])));
  if (items.size() > shown) fmt::print(stderr, "  and {} more, which --json lists\n", items.size() - shown);
}

void print_split(std::string_view name, const SplitReport& split, const std::vector<std::string>& classes) {
  fmt::print(stderr, "{}: {} usable images\n  height x width: smallest {}, median {}, largest {}\n", name, split.usable,
             to_string(split.smallest), to_string(split.median), to_string(split.largest));
  if (split.unlabelled == split.usable) return fmt::print(stderr, "  no labels\n");
  const auto& counts = split.class_counts;
  const auto [fewest, most] = std::ranges::minmax_element(counts);
  fmt::print(stderr, "  {} classes, from {} images ({}) to {} ({})\n", classes.size(), *fewest,
             inert(classes[fewest - counts.begin()]), *most, inert(classes[most - counts.begin()]));
  if (split.unlabelled > 0) fmt::print(stderr, "  {} images have no label\n", split.unlabelled);
}

}  // namespace

void print_findings(const CheckResult& found) {
  print_split("Training", found.train, found.classes);
  if (found.has_val) print_split("Validation", found.val, found.classes);
  print_list("Unreadable", found.skipped,
             [](const SkippedImage& image) { return fmt::format("{}: {}", image.name, image.reason); });
  print_list("Groups of exact duplicates", found.duplicates, [](const std::vector<std::string>& names) {
    return fmt::format("{} = {}{}", names[0], names[1],
                       names.size() > 2 ? fmt::format(" and {} more", names.size() - 2) : "");
  });
  if (found.has_val) {
    print_list("Validation images that are also in training", found.overlap,
               [](const auto& pair) { return fmt::format("{} = {}", pair.second, pair.first); });
  }
}

}  // namespace tacit::cli
