#include "tests/fuzz/parsers.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <set>

#include "data/decoder.h"
#include "data/pairs/pair_files.h"
#include "data/pairs/pair_list.h"
#include "data/pairs/synthetic/rigged_body.h"
#include "data/pairs/synthetic/scene.h"
#include "data/samples.h"
#include "data/sources/arrays.h"
#include "data/sources/cells.h"
#include "data/sources/listing.h"
#include "io/npy.h"
#include "io/pickle.h"
#include "io/torch_file.h"
#include "weights/import.h"
#include "weights/model_folder.h"
#include "weights/shards.h"
#include "weights/tensor_file.h"
#include "weights/training_config.h"

namespace tacit::fuzz {
namespace {

// For the parsers that take a path. The file is in memory, and each call for its slot replaces it.
std::filesystem::path file_of(std::string_view bytes, size_t slot = 0) {
  static std::map<size_t, std::filesystem::path> paths;
  std::filesystem::path& path = paths[slot];
  if (path.empty()) path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  OutputFile(path, O_WRONLY | O_TRUNC).write(bytes);
  return path;
}

// For the readers of several files. "<next>" ends each but the last.
std::vector<std::string_view> parts_of(std::string_view bytes) {
  constexpr std::string_view mark = "<next>";
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos && parts.size() < 8;) {
    end = bytes.find(mark);
    parts.push_back(bytes.substr(0, end));
    if (end != std::string_view::npos) bytes.remove_prefix(end + mark.size());
  }
  return parts;
}

std::vector<std::filesystem::path> files_of(std::string_view bytes) {
  std::vector<std::filesystem::path> files;
  for (const std::string_view part : parts_of(bytes)) files.push_back(file_of(part, files.size() + 1));
  return files;
}

void read_pair(std::string_view bytes) {
  std::string line;
  for (const std::filesystem::path& file : files_of(bytes)) line += file.string() + " ";
  open_pairs(file_of(line), {.size = {3, 5}})->pair(0);
}

// As far as a rendered pair, since a mesh that is accepted must not break that.
bool read_rig(std::string_view bytes) {
  using namespace synthetic;
  const std::vector<std::filesystem::path> files = files_of(bytes);
  if (files.size() != 3) return false;
  const Figure figure(rigged_body({files[0], files[1], files[2]}), 1);
  Random random(0, "shot");
  const Shot shot = draw_shot(draw_identity(random), 0, random);
  render_pair(figure, shot, shot, {24, 16}, 0, random);
  return true;
}

void read_pickle(std::string_view bytes) {
  const Pickle pickle(bytes, "input");
  std::set<const PickleValue*> seen;
  for (std::vector pending{&pickle.root()}; !pending.empty();) {
    const PickleValue* value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    value->find("data");
    if (value->kind == PickleValue::Kind::array) value->layout->unpack(value->text, "input");
    pending.insert(pending.end(), value->items.begin(), value->items.end());
  }
}

bool read_idx(std::string_view bytes) {
  std::optional<sources::ArraySplits> splits = sources::read_arrays(file_of(bytes));
  if (!splits) return false;
  const auto images = sources::make_array_dataset(std::move(splits->train));
  ReusedBuffer buffer;
  images->read(images->size() - 1, buffer);
  return true;
}

// For the readers that look at a file's name or its neighbours.
class ScratchFolder {
 public:
  // It starts with these files, which are empty.
  explicit ScratchFolder(std::initializer_list<const char*> files = {}) {
    std::string name = std::filesystem::temp_directory_path() / "tacit-fuzz-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
    root_ = name;
    for (const char* file : files) write(file, "");
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    std::filesystem::path path = root_ / "set" / name;  // So that nothing lies beside its folder.
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::remove(path);  // To overwrite it would wait for the disk.
    OutputFile(path, O_WRONLY | O_CREAT).write(bytes);
    return path;
  }

 private:
  std::filesystem::path root_;
};

// A first line such as "!id!label!fold=0" gives the flags for the path, label and split columns.
void read_table(std::string_view bytes) {
  static const ScratchFolder folder{"train/001.jpg", "train/002.jpg", "train/e\xcc\x81 b.png", "test/001.jpg", "a.jpg"};
  DataOptions options;
  if (bytes.starts_with('!')) {
    const size_t end = std::min(bytes.find('\n'), bytes.size());
    const std::vector<std::string_view> given = sources::pieces_of(bytes.substr(0, end), "!");
    const std::array flags{&options.path_column, &options.label_column, &options.split_column};
    for (size_t i = 0; i < std::min(given.size(), flags.size()); ++i) *flags[i] = given[i];
    bytes.remove_prefix(end);
  }
  sources::Omissions omissions;
  sources::read_list_file(folder.write("train.csv", bytes), options, omissions);
}

constexpr double most_megapixels = 0.05;  // So that no image is slow, or large, by right.

// As far as each member's bytes. Messages quote the members' names, which may hold line breaks.
bool read_archive(std::string_view bytes) try {
  const Splits splits = open_every_image(file_of(bytes), {.max_megapixels = most_megapixels});
  ReusedBuffer buffer;
  for (const DatasetPtr& images : splits.sets()) {
    for (int64_t index = 0; index < images->size(); ++index) {
      images->identity_of(index);
      images->read(index, buffer);
    }
  }
  return true;
} catch (const InputError&) {
  return false;
} catch (const BadImage&) {
  return false;
}

// Reads every byte, for the sanitizers to see.
void touch(const Pixels& pixels, const PixelFormat& format) {
  static std::vector<uint8_t> row;
  for (int y = 0; y < pixels.size.height; ++y) {
    row.assign(pixels.at(y, 0), pixels.at(y, 0) + int64_t{pixels.size.width} * format.pixel_bytes());
  }
}

// Whole, shrunk, and a corner. Last as the samples from which a range is found.
void decode_as(const StoredImage& image, const PixelFormat& format) {
  Decoder decoder(format);
  for (const int reduction : {1, 4}) {
    decoder.open(image);
    touch(decoder.decode(reduction), format);
  }
  const auto [height, width] = decoder.open(image);
  touch(decoder.decode(1, {height / 2, width / 2, {(height + 1) / 2, (width + 1) / 2}}), format);
  decoder.open(image);
  const formats::Samples samples = decoder.samples();
  formats::SampleRows rows(samples);
  for (int y = 0; y < samples.size.height; ++y) {
    rows.go_to(y);
    for (size_t band = 0; band < samples.bands.size(); ++band) rows.values(band);
  }
}

// As bands, and then as a picture, which not every set of bands makes.
bool read_image(std::string_view bytes) {
  const StoredImage image{.bytes = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()},
                          .max_megapixels = most_megapixels};
  bool accepted = false;
  try {
    Decoder header;
    header.open(image);
    const int count = header.bands().count;
    header.verify();
    decode_as(image, {{count - 1, 0}, count, {{-1, 4095}}});
    accepted = true;
    decode_as(image, {.ranges = {{0, 4095}}});
    return true;
  } catch (const BadImage&) {
    return accepted;
  }
}

// A model folder's config.json, its preprocessor_config.json and its shards' index, and a checkpoint's own settings.
void read_weights_config(std::string_view bytes) {
  static const ScratchFolder folder;
  std::vector<std::string_view> parts = parts_of(bytes);
  parts.resize(4, "{}");
  folder.write("config.json", parts[0]);
  folder.write("preprocessor_config.json", parts[1]);
  const std::filesystem::path index = folder.write("model.safetensors.index.json", parts[2]);
  read_model_config(index);
  files_of_weights(index);
  read_training_config({.metadata = {{torch_settings_key, std::string(parts[3])}}}, "input");
}

}  // namespace

bool parse(std::string_view parser, std::string_view bytes) try {
  if (parser == "idx") return read_idx(bytes);
  if (parser == "rig") return read_rig(bytes);
  if (parser == "archive") return read_archive(bytes);
  if (parser == "image") return read_image(bytes);
  if (parser == "safetensors") {
    read_safetensors(file_of(bytes));
  } else if (parser == "npy") {
    parse_npy(bytes, "input");
  } else if (parser == "pickle") {
    read_pickle(bytes);
  } else if (parser == "table") {
    read_table(bytes);
  } else if (parser == "weights-config") {
    read_weights_config(bytes);
  } else if (parser == "pair") {
    read_pair(bytes);
  } else if (parser == "pair-list") {
    list_pairs(file_of(bytes), holds_pairs(file_of(bytes)));
  } else if (Observer quiet; parser == "weights") {
    import_weights(read_tensor_file(file_of(bytes)), "input", quiet);
  } else {
    throw std::invalid_argument("there is no such parser");
  }
  return true;
} catch (const InputError& error) {
  if (std::string_view(error.what()).find('\n') != std::string_view::npos) throw;
  return false;
}

}  // namespace tacit::fuzz
