// Batches of augmented images, from anything that --data accepts.
#pragma once

#include <filesystem>
#include <span>
#include <variant>
#include <vector>

#include "tacit/context.h"

namespace tacit::v2 {

enum class Samples : uint8_t { u8, u16, u32, i8, i16, i32, f32, f64 };

// [count, height, width, bands]. It borrows its memory. A Loader gives 8-bit RGB, which is all that a Trainer takes.
// Elsewhere, other samples and bands are read as those of a file would be.
struct Images {
  int64_t count = 0;
  int height = 0, width = 0;
  std::span<const uint8_t> pixels = {};  // The samples' bytes.
  int bands = 3;
  Samples samples = Samples::u8;
};

// Image files, and pixels in memory, which may differ in size from one entry to the next.
using ImageList = std::vector<std::variant<std::filesystem::path, Images>>;

// How one view is drawn from an image. The defaults are MoCo v2's.
struct View {
  int height = 0, width = 0;            // Both 0: the model's size, or in a Loader what suits the data.
  double min_area = 0.2, max_area = 1;  // Of the random crop, as shares of the image.
  // Probabilities.
  double flip = 0.5, jitter = 0.8, grey = 0.2, blur = 0.5, solarize = 0;
  // The jitter's strengths, as in torchvision's ColorJitter.
  double brightness = 0.4, contrast = 0.4, saturation = 0.4, hue = 0.1;
};

// One rank's rows.
struct Batch {
  std::vector<Images> views = {};
  std::vector<int32_t> labels = {};   // Places in `Loader::classes`, or -1.
  std::vector<int64_t> indices = {};  // Places in the data set.
};

struct LoaderSettings {
  int64_t batch = 256;  // Over all ranks.
  std::vector<View> views = {View(), View()};
  uint64_t seed = 0;
  int64_t first_step = 0;  // To resume.
  int rank = 0, ranks = 1;
  int threads = 0;           // 0: one for each core.
  int64_t cache_mib = 1024;  // For decoded images.
  std::function<void(const std::string& line)> on_warning = {};
};

// A batch is a function of the seed and the step. Each epoch has a new order, and drops its last partial batch.
// An unreadable image is replaced by another.
class TACIT_API Loader {
 public:
  explicit Loader(const std::filesystem::path& data, const LoaderSettings& settings = {});
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  int64_t steps_per_epoch() const;
  const std::vector<std::string>& classes() const;
  // It never runs out. The batch lasts until the next call.
  const Batch& next();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tacit::v2
