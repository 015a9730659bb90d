// What a data set holds and what is wrong with it, from decoding every image.
#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/parallel.h"
#include "data/view.h"

namespace tacit {

struct SkippedImage {
  std::string name, reason;
};

struct SplitReport {
  int64_t usable = 0;
  std::vector<int64_t> class_counts;  // Of usable images.
  int64_t unlabelled = 0;
  ImageSize smallest, median, largest;  // By area.
};

// Images are the same if their upright pixels are, whatever their formats.
struct Inspection {
  SplitReport train, val;
  std::vector<SkippedImage> skipped;
  std::vector<std::vector<std::string>> duplicates;  // Groups within one split.
  std::vector<std::pair<std::string, std::string>>
      overlap;  // A training image, and a validation image that repeats it.
};

Inspection inspect(const Splits& splits, const PixelFormat& format, int threads, const OnProgress& on_progress);

// A PNG file with a row for each of a few images: its centre, then views drawn by `recipe`. Throws InputError.
inline constexpr std::string_view view_sheet_software = "tacit check";
std::string view_sheet(const DatasetPtr& dataset, const ViewRecipe& recipe, uint64_t seed);

}  // namespace tacit
