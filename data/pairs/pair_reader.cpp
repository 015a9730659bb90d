#include <fmt/core.h>

#include <cmath>

#include "data/decoder.h"
#include "data/pairs/fields.h"
#include "data/pairs/pair_arrays.h"
#include "data/pairs/pair_files.h"
#include "data/pairs/pair_list.h"
#include "data/pairs/resized_pair.h"
#include "data/sources/image_list.h"
#include "engine/error.h"
#include "engine/random.h"
#include "io/input_file.h"
#include "io/npy.h"
#include "io/zip.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

bool is_npz(const fs::path& path) { return read_unpacked(path, 2) == "PK"; }

void require_size(const fs::path& path, ImageSize size, const fs::path& other, ImageSize wanted,
                  std::string_view remedy) {
  if (size == wanted) return;
  throw InputError(fmt::format("{} is {}, but {} is {}. {}", path.string(), to_string(size), other.string(),
                               to_string(wanted), remedy));
}

class Npz {
 public:
  explicit Npz(const fs::path& path) : zip_(path) {}

  bool contains(const std::string& key) const { return zip_.contains(key + ".npy"); }

  // Of any type. Axes of length 1 do not count.
  std::vector<float> read(const std::string& key, const Shape& shape) {
    if (!contains(key)) throw InputError(fmt::format("{} has no array called {}. Add it.", zip_.path(), key));
    const Array array = parse_npy(zip_.read(key + ".npy"), fmt::format("{} in {}", key, zip_.path()));
    const auto squeezed = [](Shape axes) {
      std::erase(axes, 1);
      return axes;
    };
    if (squeezed(array.shape) != squeezed(shape)) {
      refuse(key, fmt::format("has the shape {}, and must have {}", to_string(array.shape), to_string(shape)));
    }
    return array.values<float>();
  }

  std::vector<uint8_t> read_mask(const std::string& key, ImageSize size) {
    const std::vector<float> values = read(key, {size.height, size.width, 1});
    std::vector<uint8_t> mask(values.size());
    std::ranges::transform(values, mask.begin(), [](float value) { return value > 0.5F ? 1 : 0; });
    return mask;
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view fault) const {
    throw InputError(fmt::format("{} in {} {}.", key, zip_.path(), fault));
  }

 private:
  ZipFile zip_;
};

void require_any(const std::vector<uint8_t>& mask, const fs::path& path, std::string_view fault) {
  if (std::ranges::find(mask, 1) != mask.end()) return;
  throw InputError(fmt::format("{} {}. Mend it, or leave its pair out.", path.string(), fault));
}

// Reads one pair at the size that its files have.
class PairReader {
 public:
  PairReader(const PairPaths& paths, const PairFileOptions& options) : paths_(paths) {
    read_image(paths.source, options.pixels, pair_.source);
    read_image(paths.target, options.pixels, pair_.target);
    read_mask(paths.source_mask, pair_.source);
    read_mask(paths.target_mask, pair_.target);
    read_flow(static_cast<float>(options.flow_scale));
    if (paths.geodesics.empty()) return;
    Npz file(paths.geodesics);
    pair_.source.geodesics = read_geodesics(file, "source_");
    pair_.target.geodesics = read_geodesics(file, "target_");
  }

  Pair take() { return std::move(pair_); }

 private:
  void agree_on_size(const fs::path& path, ImageSize size) {
    if (pair_.size.pixels() == 0) pair_.size = size;
    require_size(path, size, paths_.source, pair_.size, "All files of a pair must have one size.");
  }

  void read_image(const fs::path& path, const PixelFormat& format, PairSide& side) try {
    Decoder decoder(format);
    const std::string bytes = read_unpacked(path);
    agree_on_size(path, decoder.open({{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}}));
    take_pixels(decoder.decode(), format, side);
  } catch (const BadImage& reason) {
    throw InputError(fmt::format("{} cannot be read as an image: {}.", path.string(), reason.what()));
  }

  void read_mask(const fs::path& path, PairSide& side) {
    side.mask.assign(pair_.size.pixels(), 1);
    if (path.empty()) return;
    if (is_npz(path)) {
      Npz file(path);
      side.mask = file.read_mask("mask", pair_.size);
      if (file.contains("rest")) side.rest = file.read("rest", {pair_.size.height, pair_.size.width, 3});
    } else {
      // Masks come as 0 and 1 or as 0 and 255, and a JPEG's are only near those.
      PairSide picture;
      read_image(path, {}, picture);
      const std::vector<uint8_t>& rgb = picture.rgb;
      const int half = std::ranges::max(rgb) / 2;
      for (size_t i = 0; i < side.mask.size(); ++i) {
        side.mask[i] = std::max({rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]}) > half ? 1 : 0;
      }
    }
    require_any(side.mask, path, "is an empty mask");
  }

  std::vector<float> read_field(const fs::path& path) {
    const auto parse = path.extension() == ".png" ? parse_kitti_flow : parse_flo;
    FlowField field = parse(read_unpacked(path), path.string());
    agree_on_size(path, field.size);
    return std::move(field.values);
  }

  // Calls `mark` for each white pixel of an image, if there is one.
  void read_marks(const fs::path& path, const auto& mark) {
    if (path.empty()) return;
    PairSide picture;
    read_image(path, {}, picture);
    for (int64_t pixel = 0; pixel < pair_.size.pixels(); ++pixel) {
      if (picture.rgb[3 * pixel] > 127) mark(pixel);
    }
  }

  void read_benchmark_masks() {
    read_marks(paths_.occluded, [&](int64_t pixel) { pair_.visible[pixel] = 0; });
    read_marks(paths_.invalid, [&](int64_t pixel) { pair_.flow[2 * pixel] = unknown_flow; });
    if (paths_.visible_flow.empty()) return;
    const std::vector<float> seen = read_field(paths_.visible_flow);
    for (int64_t pixel = 0; pixel < pair_.size.pixels(); ++pixel) {
      if (!is_known_flow(seen[2 * pixel], seen[2 * pixel + 1])) pair_.visible[pixel] = 0;
    }
  }

  void read_flow(float scale) {
    const auto [height, width] = pair_.size;
    const bool has_mask = is_npz(paths_.flow);
    if (has_mask) {
      Npz file(paths_.flow);
      pair_.flow = file.read("flows", {height, width, 2});
      pair_.visible = file.read_mask("flow_mask", pair_.size);
      require_any(pair_.visible, paths_.flow, "has an empty flow_mask");
    } else {
      pair_.flow = read_field(paths_.flow);
      pair_.visible.assign(pair_.size.pixels(), 1);
      read_benchmark_masks();
    }
    for (int64_t pixel = 0; pixel < pair_.size.pixels(); ++pixel) {
      float &x = pair_.flow[2 * pixel], &y = pair_.flow[2 * pixel + 1];
      const bool known = is_known_flow(x, y) && is_known_flow(x * scale, y * scale);
      x = known ? x * scale : unknown_flow;
      y = known ? y * scale : unknown_flow;
      if (!known || pair_.source.mask[pixel] == 0 || !(has_mask || lands_on_foreground(pixel)))
        pair_.visible[pixel] = 0;
    }
    require_any(pair_.visible, paths_.flow, "takes no pixel of the source's foreground to the target's");
  }

  bool lands_on_foreground(int64_t pixel) const {
    const auto [height, width] = pair_.size;
    const int64_t x = pixel % width + std::lrint(pair_.flow[2 * pixel]);
    const int64_t y = pixel / width + std::lrint(pair_.flow[2 * pixel + 1]);
    return x >= 0 && x < width && y >= 0 && y < height && pair_.target.mask[y * width + x] != 0;
  }

  Geodesics read_geodesics(Npz& file, const std::string& prefix) const {
    Geodesics geodesics;
    for (const GeodesicArray& array : geodesic_arrays) {
      const std::string key = prefix + array.key;
      const std::vector<float>& values = geodesics.*array.values = file.read(key, array.shape(pair_.size));
      for (size_t i = 0; i < values.size(); ++i) {
        const auto side = static_cast<float>(i % 2 == 0 ? pair_.size.width : pair_.size.height);
        if (values[i] >= 0 && values[i] < (array.holds_pixels() ? side : INFINITY)) continue;
        file.refuse(key, array.holds_pixels()
                             ? fmt::format("holds {}, and must hold (x, y) pixels of the image", values[i])
                             : fmt::format("holds {}, and must hold distances, with 0 for those unknown", values[i]));
      }
    }
    return geodesics;
  }

  const PairPaths& paths_;
  Pair pair_;
};

class PairFiles : public PairSet {
 public:
  PairFiles(std::vector<PairPaths> paths, const PairFileOptions& options)
      : paths_(std::move(paths)), options_(options), first_size_(PairReader(paths_[0], options).take().size) {}

  int64_t size() const override { return std::ssize(paths_); }
  ImageSize image_size() const override {
    return options_.size.pixels() > 0 ? options_.size : first_size_.reduced(options_.halve ? 2 : 1);
  }
  bool has_geodesics() const override { return !paths_[0].geodesics.empty(); }

  // From the sizes of all files, and the bytes of a few pairs'.
  uint64_t fingerprint() const override {
    uint64_t hash = hash_text(fmt::format("{}x{} {}", image_size().height, image_size().width, options_.flow_scale));
    for (int64_t index = 0; index < size(); ++index) {
      const PairPaths& of = paths_[index];
      std::vector files{&of.source, &of.target, &of.source_mask, &of.target_mask, &of.flow, &of.geodesics};
      for (const fs::path* file : {&of.occluded, &of.invalid, &of.visible_flow}) {
        if (!file->empty()) files.push_back(file);
      }
      for (const fs::path* file : files) {
        std::error_code absent;
        hash = mix_bits(hash + fs::file_size(*file, absent));
        if (!absent && index % (size() / 8 + 1) == 0) hash = hash_text(read_unpacked(*file), hash);
      }
    }
    return hash;
  }

  Pair pair(int64_t index) const override {
    Pair pair = PairReader(paths_.at(index), options_).take();
    if (options_.size.pixels() == 0 && options_.own_sizes) {
      const ImageSize own = pair.size.reduced(options_.halve ? 2 : 1);
      return resized(std::move(pair), own);
    }
    if (options_.size.pixels() == 0) {
      require_size(paths_[index].source, pair.size, paths_[0].source, first_size_,
                   "Give --image-size to resize all pairs.");
    }
    return resized(std::move(pair), image_size());
  }

 private:
  std::vector<PairPaths> paths_;
  PairFileOptions options_;
  ImageSize first_size_;
};

}  // namespace

DatasetPtr images_of_pairs(const fs::path& path) {
  std::vector<ListedImage> images;
  for (const PairPaths& pair : list_pairs(path, false)) images.insert(images.end(), {pair.source, pair.target});
  return open_image_list(images, "pairs", default_max_megapixels);
}

std::shared_ptr<const PairSet> open_pairs(const fs::path& path, const PairFileOptions& options) {
  return std::make_shared<PairFiles>(list_pairs(path, options.geodesics), options);
}

}  // namespace tacit
