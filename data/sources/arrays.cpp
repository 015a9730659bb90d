#include "data/sources/arrays.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <mutex>
#include <sstream>
#include <utility>

#include "data/codecs/formats.h"
#include "engine/error.h"
#include "engine/host_memory.h"
#include "io/hash.h"
#include "io/input_file.h"
#include "io/pickle.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

namespace fs = std::filesystem;

class ArrayDataset final : public Dataset {
 public:
  explicit ArrayDataset(PixelArray array)
      : array_(std::move(array)), image_bytes_(array_.size.pixels() * array_.channels) {}

  int64_t size() const override { return std::ssize(array_.pixels) / image_bytes_; }
  int label(int64_t index) const override { return array_.labels.empty() ? -1 : array_.labels[index]; }
  const std::vector<std::string>& classes() const override { return array_.classes; }
  ImageSize typical_size() const override { return array_.size; }
  bool decoded() const override { return true; }

  std::string name(int64_t index) const override {
    for (const auto& [file, images] : array_.parts) {
      if (index < images) return fmt::format("{}:{}", file, index);
      index -= images;
    }
    return fmt::format("image {}", index);
  }

  uint64_t fingerprint() const override {
    std::call_once(hashed_, [&] {
      hash_ = hash_bytes(array_.pixels, array_.size.width);
      for (const int label : array_.labels) hash_ = mix_bits(hash_ + label);
    });
    return hash_;
  }

  StoredImage read(int64_t index, ReusedBuffer& buffer) const override {
    const auto stored = std::span(array_.pixels).subspan(index * image_bytes_, image_bytes_);
    if (array_.channels == 3) return {stored, array_.size};
    uint8_t* const rgb = buffer.reserve(3 * stored.size() + 1);
    uint8_t* out = rgb;
    for (const uint32_t level : stored) {
      const uint32_t four_copies = level * 0x01010101U;
      std::memcpy(out, &four_copies, 4);
      out += 3;
    }
    return {{rgb, out}, array_.size};
  }

 private:
  PixelArray array_;
  int64_t image_bytes_;
  mutable std::once_flag hashed_;
  mutable uint64_t hash_ = 0;
};

// The files of a folder, sorted. A folder with many more than a data set of arrays has gives none.
std::vector<fs::path> few_files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const auto& item : fs::directory_iterator(folder, error)) {
    if (!is_stray(item.path().filename().string())) files.push_back(item.path());
    if (files.size() > 100) return {};
  }
  std::ranges::sort(files);
  return files;
}

std::string name_of(const fs::path& file) { return lowercase(file.filename().string()); }

// ---- CIFAR-10: each image is three planes of 32 x 32 ----

constexpr int64_t cifar_plane = 32 * 32, cifar_image = 3 * cifar_plane;

bool is_cifar_batch(const fs::path& file) {
  const std::string name = name_of(file);
  return name.ends_with(".bin") && (name.starts_with("data_batch") || name.starts_with("test_batch"));
}

bool is_pickled_cifar_batch(const fs::path& file) {
  const std::string name = name_of(file);
  const bool named = name == "test_batch" || (name.starts_with("data_batch_") && is_digits(name.substr(11)));
  std::error_code error;
  return named && fs::is_regular_file(file, error);
}

std::vector<std::string> cifar_classes(const fs::path& folder) {
  std::vector<std::string> classes;
  if (const fs::path meta = folder / "batches.meta.txt"; fs::exists(meta)) {
    std::istringstream words(read_text_within(meta, most_settings_bytes));
    for (std::string word; words >> word;) classes.push_back(word);
  } else if (const fs::path pickled = folder / "batches.meta"; fs::exists(pickled)) {
    const std::string bytes = read_unpacked(pickled);
    const Pickle pickle(bytes, pickled.string());
    if (const PickleValue* names = pickle.root().find("label_names")) {
      for (const PickleValue* name : names->items) classes.emplace_back(name->text);
    }
  }
  if (classes.size() == 10) return classes;
  return {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"};
}

void add_cifar_image(const void* planes, int label, PixelArray& array) {
  const auto* red = static_cast<const uint8_t*>(planes);
  const uint8_t *green = red + cifar_plane, *blue = green + cifar_plane;
  std::array<uint8_t, cifar_image + 1> rgb{};
  for (int64_t i = 0; i < cifar_plane; ++i) {  // One store for each pixel, whose fourth byte the next overwrites.
    const uint32_t pixel = red[i] | green[i] << 8 | blue[i] << 16;
    std::memcpy(&rgb[3 * i], &pixel, sizeof pixel);
  }
  array.pixels.insert(array.pixels.end(), rgb.begin(), rgb.begin() + cifar_image);
  array.labels.push_back(label);
}

// Records of a label and an image. False if the file is not that.
bool add_binary_batch(const std::string& bytes, PixelArray& array) {
  if (bytes.empty() || bytes.size() % (1 + cifar_image) != 0) return false;
  for (size_t at = 0; at < bytes.size(); at += 1 + cifar_image) {
    const auto label = static_cast<uint8_t>(bytes[at]);
    if (label > 9) return false;
    add_cifar_image(&bytes[at + 1], label, array);
  }
  return true;
}

// A dict of "data", which is bytes [images, 3072], and a list of "labels".
bool add_pickled_batch(const std::string& bytes, const std::string& file, PixelArray& array) {
  using Kind = PickleValue::Kind;
  const Pickle pickle(bytes, file);
  const PickleValue *data = pickle.root().find("data"), *labels = pickle.root().find("labels");
  if (!data || data->kind != Kind::array || !labels || labels->kind != Kind::list || labels->items.empty())
    return false;
  const Array images = data->layout->unpack(data->text, file);
  if (images.dtype != DType::u8 || images.shape != Shape{std::ssize(labels->items), cifar_image}) return false;
  const std::byte* image = images.bytes.data();
  for (const PickleValue* label : labels->items) {
    if (label->kind != Kind::integer || label->integer < 0 || label->integer > 9) return false;
    add_cifar_image(std::exchange(image, image + cifar_image), static_cast<int>(label->integer), array);
  }
  return true;
}

PixelArray read_cifar(const std::vector<fs::path>& files) {
  PixelArray array{.size = {32, 32}, .classes = cifar_classes(files.front().parent_path())};
  size_t file_bytes = 0;
  for (const fs::path& file : files) file_bytes += fs::file_size(file);
  array.pixels.reserve(file_bytes);
  prefer_huge_pages(array.pixels.data(), file_bytes);
  for (const fs::path& file : files) {
    const std::string bytes = read_unpacked(file);
    const auto before = std::ssize(array.labels);
    if (!(is_cifar_batch(file) ? add_binary_batch(bytes, array) : add_pickled_batch(bytes, file, array))) {
      throw InputError(
          fmt::format("{} is not a whole CIFAR-10 batch, of 32 x 32 images with labels from 0 to 9. "
                      "Unpack the archive again.",
                      file.string()));
    }
    array.parts.push_back({file, std::ssize(array.labels) - before});
  }
  return array;
}

// ---- IDX: 0, 0, 8 for unsigned bytes, the number of dimensions, their sizes in big-endian, the values ----

bool is_idx_images(const fs::path& file) {
  if (std::error_code error; has_image_extension(file.string()) || !fs::is_regular_file(file, error)) return false;
  try {
    return read_unpacked(file, 4) == std::string_view("\0\0\x08\x03", 4);
  } catch (const InputError&) {
    if (name_of(file).find("idx3") != std::string::npos) throw;
    return false;
  }
}

struct IdxArray {
  std::vector<int64_t> shape;
  std::vector<uint8_t> values;
};

IdxArray read_idx_file(const fs::path& file, int dimensions) {
  const std::string text = read_unpacked(file);
  const formats::ByteReader field{{reinterpret_cast<const uint8_t*>(text.data()), text.size()}, true};
  const size_t header_bytes = 4 + 4 * dimensions;
  IdxArray array;
  double count = 0;
  if (text.size() >= header_bytes && field(0, 4) == 0x800U + dimensions) {
    count = 1;
    for (int i = 0; i < dimensions; ++i) count *= static_cast<double>(array.shape.emplace_back(field(4 + 4 * i, 4)));
  }
  if (count == 0 || count != static_cast<double>(text.size() - header_bytes)) {
    throw InputError(fmt::format("{} is not a whole IDX file of bytes in {} dimension(s). Copy or download it again.",
                                 file.string(), dimensions));
  }
  array.values.assign(field.bytes.begin() + static_cast<int64_t>(header_bytes), field.bytes.end());
  return array;
}

// train-images-idx3-ubyte has its labels in train-labels-idx1-ubyte, gzipped or not.
std::optional<fs::path> find_idx_labels(const fs::path& images) {
  std::string name = images.filename().string();
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  if (name.find("images") == std::string::npos) return std::nullopt;
  name.replace(name.rfind("images"), 6, "labels");
  if (const size_t at = name.rfind("idx3"); at != std::string::npos) name.replace(at, 4, "idx1");
  for (const std::string& candidate : {name, name + ".gz"}) {
    if (fs::is_regular_file(images.parent_path() / candidate)) return images.parent_path() / candidate;
  }
  return std::nullopt;
}

// Of several files, as when one lies beside its gzipped copy, the first is read.
PixelArray read_idx(const std::vector<fs::path>& files) {
  const fs::path& file = files.front();
  auto [shape, pixels] = read_idx_file(file, 3);
  PixelArray array{.size = {static_cast<int>(shape[1]), static_cast<int>(shape[2])},
                   .channels = 1,
                   .pixels = std::move(pixels),
                   .parts = {{file, shape[0]}}};
  if (const auto label_file = find_idx_labels(file)) {
    const std::vector<uint8_t> labels = read_idx_file(*label_file, 1).values;
    if (std::ssize(labels) != shape[0]) {
      throw InputError(fmt::format("{} has {} labels, but {} has {} images. Take both from the same data set.",
                                   label_file->string(), labels.size(), file.string(), shape[0]));
    }
    array.labels.assign(labels.begin(), labels.end());
    const int highest = std::ranges::max(labels);
    for (int label = 0; label <= highest; ++label) array.classes.push_back(std::to_string(label));
  }
  return array;
}

std::optional<ArraySplits> read_kind(const std::vector<fs::path>& files, bool (*is_kind)(const fs::path&),
                                     PixelArray (*read)(const std::vector<fs::path>&)) {
  std::vector<fs::path> train, val;
  for (const fs::path& file : files) {
    const std::string name = name_of(file);
    const bool held_out = name.find("t10k") != std::string::npos || name.find("test") != std::string::npos;
    if (is_kind(file)) (held_out ? val : train).push_back(file);
  }
  if (train.empty()) std::swap(train, val);
  if (train.empty()) return std::nullopt;
  return ArraySplits{read(train), val.empty() ? std::nullopt : std::optional(read(val))};
}

}  // namespace

std::optional<ArraySplits> read_arrays(const fs::path& path) {
  std::vector<fs::path> files{path};
  if (fs::is_directory(path)) {
    files = few_files_in(path);
    // As the archives unpack, and as torchvision stores IDX files.
    for (const char* inner : {"cifar-10-batches-bin", "cifar-10-batches-py", "raw"}) {
      for (fs::path& file : few_files_in(path / inner)) files.push_back(std::move(file));
    }
  }
  if (auto cifar = read_kind(files, is_cifar_batch, read_cifar)) return cifar;
  if (auto cifar = read_kind(files, is_pickled_cifar_batch, read_cifar)) return cifar;
  return read_kind(files, is_idx_images, read_idx);
}

DatasetPtr make_array_dataset(PixelArray array) { return std::make_shared<ArrayDataset>(std::move(array)); }

}  // namespace tacit::sources
