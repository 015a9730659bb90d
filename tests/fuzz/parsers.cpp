#include "tests/fuzz/parsers.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <set>

#include "data/pairs/pair_files.h"
#include "data/pairs/pair_list.h"
#include "data/pairs/synthetic/rigged_body.h"
#include "data/pairs/synthetic/scene.h"
#include "data/sources/arrays.h"
#include "data/sources/cells.h"
#include "data/sources/listing.h"
#include "io/npy.h"
#include "io/pickle.h"
#include "weights/import.h"
#include "weights/tensor_file.h"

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
std::vector<std::filesystem::path> files_of(std::string_view bytes) {
  constexpr std::string_view mark = "<next>";
  std::vector<std::filesystem::path> files;
  for (size_t end = 0; end != std::string_view::npos && files.size() < 8;) {
    end = bytes.find(mark);
    files.push_back(file_of(bytes.substr(0, end), files.size() + 1));
    if (end != std::string_view::npos) bytes.remove_prefix(end + mark.size());
  }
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

// The files that the seeds' tables name. They are never decoded.
class TableFolder {
 public:
  TableFolder() {
    std::string name = std::filesystem::temp_directory_path() / "tacit-fuzz-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
    root_ = name;
    for (const char* file : {"train/001.jpg", "train/002.jpg", "train/e\xcc\x81 b.png", "test/001.jpg", "a.jpg"}) {
      const std::filesystem::path path = table().parent_path() / file;
      std::filesystem::create_directories(path.parent_path());
      OutputFile(path, O_WRONLY | O_CREAT).write("");
    }
  }
  TableFolder(const TableFolder&) = delete;
  TableFolder& operator=(const TableFolder&) = delete;
  ~TableFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  std::filesystem::path table() const { return root_ / "set/train.csv"; }

 private:
  std::filesystem::path root_;
};

// A first line such as "!id!label!fold=0" gives the flags for the path, label and split columns.
void read_table(std::string_view bytes) {
  static const TableFolder folder;
  DataOptions options;
  if (bytes.starts_with('!')) {
    const size_t end = std::min(bytes.find('\n'), bytes.size());
    const std::vector<std::string_view> given = sources::pieces_of(bytes.substr(0, end), "!");
    const std::array flags{&options.path_column, &options.label_column, &options.split_column};
    for (size_t i = 0; i < std::min(given.size(), flags.size()); ++i) *flags[i] = given[i];
    bytes.remove_prefix(end);
  }
  OutputFile(folder.table(), O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
  sources::Omissions omissions;
  sources::read_list_file(folder.table(), options, omissions);
}

}  // namespace

bool parse(std::string_view parser, std::string_view bytes) try {
  if (parser == "idx") return read_idx(bytes);
  if (parser == "rig") return read_rig(bytes);
  if (parser == "safetensors") {
    read_safetensors(file_of(bytes));
  } else if (parser == "npy") {
    parse_npy(bytes, "input");
  } else if (parser == "pickle") {
    read_pickle(bytes);
  } else if (parser == "table") {
    read_table(bytes);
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
