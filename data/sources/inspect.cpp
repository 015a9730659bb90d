#include "data/sources/inspect.h"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "data/band_view.h"
#include "data/codecs/png_encoder.h"
#include "data/decoder.h"
#include "data/loader.h"
#include "data/parallel.h"
#include "io/hash.h"

namespace tacit {
namespace {

struct Digest {
  uint64_t hash = 0;  // Of the pixels.
  int64_t index = -1;
  ImageSize size;
};

// The readable images, in order of hash and then of index.
std::vector<Digest> digest_all(const Dataset& dataset, const PixelFormat& format, int threads,
                               const OnProgress& on_progress, std::vector<SkippedImage>& skipped) {
  std::vector<Digest> digests(dataset.size());
  std::map<int64_t, std::string> reasons;
  std::mutex mutex;
  visit_in_parallel<std::optional<ImageReader>>(
      dataset.size(), threads,
      [&](auto& reader, int64_t index) {
        if (!reader) reader.emplace(format);
        try {
          reader->open(dataset, index);
          const Pixels pixels = reader->decode();
          uint64_t hash = 0;
          for (int y = 0; y < pixels.size.height; ++y) {
            hash = hash_bytes({pixels.at(y, 0), pixels.at(y, pixels.size.width)}, hash);
          }
          digests[index] = {hash, index, pixels.size};
        } catch (const BadImage& error) {
          const std::scoped_lock lock(mutex);
          reasons[index] = error.what();
        }
        return true;
      },
      on_progress);
  for (const auto& [index, reason] : reasons) skipped.push_back({dataset.name(index), reason});
  std::erase_if(digests, [](const Digest& digest) { return digest.index < 0; });
  std::ranges::stable_sort(digests, {}, &Digest::hash);
  return digests;
}

void summarize(const Dataset& dataset, const std::vector<Digest>& digests, SplitReport& report) {
  report.usable = std::ssize(digests);
  report.class_counts.resize(dataset.classes().size());
  std::vector<ImageSize> sizes;
  sizes.reserve(digests.size());
  for (const Digest& digest : digests) {
    const int label = dataset.label(digest.index);
    ++(label < 0 ? report.unlabelled : report.class_counts[label]);
    sizes.push_back(digest.size);
  }
  if (sizes.empty()) return;
  std::ranges::sort(sizes, {}, [](ImageSize size) { return std::pair(size.pixels(), size.width); });
  report.smallest = sizes.front();
  report.median = sizes[sizes.size() / 2];
  report.largest = sizes.back();
}

void find_duplicates(const Dataset& dataset, const std::vector<Digest>& digests,
                     std::vector<std::vector<std::string>>& groups) {
  for (size_t i = 1; i < digests.size(); ++i) {
    if (digests[i].hash != digests[i - 1].hash) continue;
    if (i == 1 || digests[i - 2].hash != digests[i].hash) groups.push_back({dataset.name(digests[i - 1].index)});
    groups.back().push_back(dataset.name(digests[i].index));
  }
}

}  // namespace

Inspection inspect(const Splits& splits, const PixelFormat& format, int threads, const OnProgress& on_progress) {
  Inspection result;
  const auto inspect_split = [&](const Dataset& dataset, SplitReport& report) {
    std::vector<Digest> digests = digest_all(dataset, format, threads, on_progress, result.skipped);
    summarize(dataset, digests, report);
    find_duplicates(dataset, digests, result.duplicates);
    return digests;
  };
  const std::vector<Digest> train = inspect_split(*splits.train, result.train);
  for (const Digest& digest : splits.val ? inspect_split(*splits.val, result.val) : std::vector<Digest>()) {
    const auto twin = std::ranges::lower_bound(train, digest.hash, {}, &Digest::hash);
    if (twin == train.end() || twin->hash != digest.hash) continue;
    result.overlap.emplace_back(splits.train->name(twin->index), splits.val->name(digest.index));
  }
  std::ranges::sort(result.duplicates);
  std::ranges::sort(result.overlap);
  return result;
}

std::string view_sheet(const DatasetPtr& dataset, const ViewRecipe& recipe, uint64_t seed) {
  constexpr int columns = 8, gap = 2;
  const int rows = static_cast<int>(std::min<int64_t>(8, dataset->size()));
  std::vector<ViewRecipe> views(columns, recipe);
  views.front() = in_format({recipe.size, CenterCrop{}}, recipe.pixels);
  Loader loader(dataset, {.views = views, .batch = rows, .seed = seed, .max_unreadable_share = 1});
  const Batch& batch = loader.next();

  const auto [height, width] = recipe.size;
  const ImageSize size{rows * (height + gap) - gap, columns * (width + gap) - gap};
  std::vector<uint8_t> sheet(size.rgb_bytes(), 255);
  for (int column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::vector<uint8_t> rgb = picture_of_view(recipe, &batch.views[column][row * recipe.bytes()]);
      for (int64_t y = 0; y < height; ++y) {
        std::copy_n(&rgb[3 * y * width], 3 * width,
                    &sheet[3 * ((row * (height + gap) + y) * size.width + column * (width + gap))]);
      }
    }
  }
  return encode_png({sheet.data(), size}, view_sheet_software);
}

}  // namespace tacit
