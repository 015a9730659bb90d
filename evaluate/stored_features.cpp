#include "evaluate/stored_features.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "data/codecs/formats.h"
#include "data/sources/cells.h"
#include "engine/error.h"
#include "engine/host_memory.h"
#include "engine/random.h"
#include "evaluate/embedder.h"
#include "io/input_file.h"
#include "io/npy.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// A matrix in a .npy file, read some rows at a time, as features may fill most of the memory.
class MatrixFile {
 public:
  explicit MatrixFile(const fs::path& npy) : name_(npy.string()), file_(name_.c_str()), buffer_(1 << 16) {
    std::string_view start = formats::as_text(file_.read(0, buffer_));
    digest = hash_text(start);
    layout_ = take_npy_header(start, name_);
    header_bytes_ = start.data() - formats::as_text(buffer_).data();
    const int64_t count = checked_count(layout_.shape).value_or(0);
    if (layout_.shape.size() != 2 || count == 0 || layout_.type.kind != ElementType::Kind::floating) {
      throw InputError(
          fmt::format("{} holds an array of shape {}, and features are a matrix of floats with a row for each image.",
                      name_, to_string(layout_.shape)));
    }
    if (count != (file_.size() - header_bytes_) / layout_.type.bytes)
      refuse_damaged(name_, "its shape does not fit its length");
  }

  int64_t rows() const { return layout_.shape[0]; }
  int64_t width() const { return layout_.shape[1]; }
  // So many rows make reads that are worth their cost.
  int64_t piece_rows() const { return layout_.column_major ? 4096 : ceil_div(1 << 14, width()); }

  std::vector<float> read(int64_t first, int64_t count) {
    const int64_t bytes = layout_.type.bytes, runs = layout_.column_major ? width() : 1, step = width() / runs * bytes;
    buffer_.resize(count * width() * bytes);
    for (int64_t run = 0; run < runs; ++run) {
      const std::span to = std::span(buffer_).subspan(run * count * step, count * step);
      if (file_.read(header_bytes_ + (run * rows() + first) * step, to).size() < to.size())
        refuse_damaged(name_, "it ends early");
    }
    StoredArray piece = layout_;
    piece.shape[0] = count;
    return piece.unpack(formats::as_text(buffer_), name_).values<float>();
  }

  uint64_t digest;  // Of its shape and first values.

 private:
  std::string name_;
  InputFile file_;
  std::vector<uint8_t> buffer_;
  StoredArray layout_;
  int64_t header_bytes_;
};

// Returns how many rows the file has in all, and mixes it into `digest`.
int64_t read_share(const fs::path& npy, const Communicator& world, Features& share, uint64_t& digest) try {
  MatrixFile matrix(npy);
  digest = mix_bits(digest + matrix.digest);
  const auto [rank, ranks] = world.ranks();
  const int64_t begin = matrix.rows() * rank / ranks, end = matrix.rows() * (rank + 1) / ranks;
  const int64_t width = share.width = matrix.width();
  const size_t bytes = (end - begin) * width * sizeof(float), room = available_host_bytes(world.local_ranks().count);
  if (bytes > room) {
    throw OutOfMemory(fmt::format(
        "{} needs {} MiB of main memory for each rank, and {} MiB is free. Use fewer rows, or more machines.",
        npy.string(), bytes >> 20, room >> 20));
  }
  share.values.reserve((end - begin) * width);
  prefer_huge_pages(share.values.data(), bytes);
  for (int64_t first = begin; first < end; first += matrix.piece_rows()) {
    const std::vector<float> values = matrix.read(first, std::min(matrix.piece_rows(), end - first));
    if (const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); }); bad != values.end()) {
      throw InputError(fmt::format("row {} of {} is not finite. Remove it, and its line of the table.",
                                   first + (bad - values.begin()) / width, npy.string()));
    }
    share.values.insert(share.values.end(), values.begin(), values.end());
  }
  share.indices.resize(end - begin);
  std::iota(share.indices.begin(), share.indices.end(), begin);
  return matrix.rows();
} catch (const std::system_error& error) {
  throw InputError(fmt::format("cannot read {}: {}", npy.string(), error.code().message()));
}

// A table's header: how it is cut, and the column that gives the class.
struct Header {
  char separator;
  size_t columns, label, row;
  bool by_folder;
};

// Nothing for a title above it.
std::optional<Header> read_header(std::string_view line) {
  const size_t cut = line.find_first_of(",;\t");
  const char separator = cut == std::string_view::npos ? ',' : line[cut];
  sources::Cells names;
  sources::split(line, separator, names);
  const auto column = [&](std::string_view wanted) -> size_t {
    return std::ranges::find(names, wanted,
                             [](const std::string& name) { return sources::lowercase(sources::clean(name)); }) -
           names.begin();
  };
  const bool by_folder = column("label") == names.size();
  const size_t label = column(by_folder ? "path" : "label");
  if (label == names.size()) return std::nullopt;
  return Header{separator, names.size(), label, column("row"), by_folder};
}

// Turns paths into their folders' names, which are classes only if those folders lie side by side.
void take_folders(std::vector<std::string>& paths, const fs::path& table) {
  const fs::path first = paths.front();
  for (std::string& name : paths) {
    const fs::path folder = fs::path(name).parent_path();
    if (folder.empty() || folder.parent_path() != first.parent_path().parent_path()) {
      throw InputError(
          fmt::format("{} has no column `label`, and its paths are not in class folders side by side, as {} shows. Add "
                      "that column, or embed each split by itself.",
                      table.string(), printable(name)));
    }
    name = folder.filename().string();
  }
}

// Each row's class, or "" for none.
std::vector<std::string> read_classes(const fs::path& npy, int64_t rows, std::vector<std::string>& notes) {
  const fs::path table = paths_beside(npy);
  if (!fs::exists(table)) {
    throw InputError(fmt::format("{} has no {} beside it. Write one with a column `label`, and a line for each row.",
                                 npy.string(), table.filename().string()));
  }
  const sources::TextFile file(table, "a table");
  std::ranges::copy(file.notes(), std::back_inserter(notes));
  std::optional<Header> header;
  std::vector<std::string> classes;
  sources::Cells fields;
  double last_row = -1;
  for (sources::Line line; file.next(line);) {
    if (line.text.empty()) continue;
    if (!header) {
      header = read_header(line.text);
      continue;
    }
    sources::split(line.text, header->separator, fields);
    if (fields.empty()) continue;
    const bool too_long = fields.size() > header->columns;
    fields.resize(header->columns);
    const double row = header->row < header->columns ? std::strtod(fields[header->row].c_str(), nullptr) : last_row + 1;
    if (too_long || row <= std::exchange(last_row, row)) {
      throw InputError(fmt::format("{}, line {}, {}. Give each row one line, in the rows' order.", table.string(),
                                   line.number, too_long ? "has more columns than the header" : "is out of order"));
    }
    classes.push_back(sources::normal_label(composed(sources::clean(fields[header->label]))));
  }
  if (!header) throw InputError(fmt::format("{} names no column `label` or `path`. Add a header.", table.string()));
  if (std::ssize(classes) != rows) {
    throw InputError(fmt::format("{} has {} rows, and {} lists {}. They must match, line for row.", npy.string(), rows,
                                 table.string(), classes.size()));
  }
  if (header->by_folder) {
    take_folders(classes, table);
    notes.push_back(
        fmt::format("{} has no column `label`, so an image's class is the folder that it lies in", table.string()));
  }
  return classes;
}

DatasetPtr labelled_rows(const std::vector<std::string>& of_rows, const std::vector<std::string>& classes) {
  std::vector<int> labels;
  labels.reserve(of_rows.size());
  for (const std::string& name : of_rows) {
    labels.push_back(name.empty() ? -1 : static_cast<int>(std::ranges::lower_bound(classes, name) - classes.begin()));
  }
  return make_dataset({1, 1}, std::vector<uint8_t>(3 * of_rows.size()), std::move(labels), classes);
}

}  // namespace

bool names_stored_features(const fs::path& path) { return path.extension() == ".npy"; }

StoredFeatures::StoredFeatures(const fs::path& data, const fs::path& val, const Communicator& world) {
  if (!val.empty() && !names_stored_features(val)) {
    throw InputError("--data names stored features, so --val must too. Write them with `tacit embed`.");
  }
  const std::vector<std::string> known = read_classes(data, read_share(data, world, train_, digest_), splits_.notes);
  std::vector<std::string> asked;
  if (!val.empty()) {
    asked = read_classes(val, read_share(val, world, val_, digest_), splits_.notes);
    if (val_.width != train_.width) {
      throw InputError(fmt::format("{} has {} features in a row, and {} has {}. Embed both with one network.",
                                   data.string(), train_.width, val.string(), val_.width));
    }
  }
  std::set<std::string> names(known.begin(), known.end());
  if (names.size() - names.count("") < 2) {
    throw InputError(fmt::format("{} names fewer than two classes. Give each row's class in a column `label`.",
                                 paths_beside(data).string()));
  }
  names.insert(asked.begin(), asked.end());
  names.erase("");
  const std::vector<std::string> classes(names.begin(), names.end());
  splits_.train = labelled_rows(known, classes);
  if (!val.empty()) splits_.val = labelled_rows(asked, classes);
}

}  // namespace tacit
