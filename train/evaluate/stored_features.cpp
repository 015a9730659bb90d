#include "train/evaluate/stored_features.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "data/sources/file.h"
#include "data/sources/text.h"
#include "data/sources/text_file.h"
#include "engine/error.h"
#include "train/evaluate/embedder.h"
#include "train/storage/npy.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// Returns how many rows the file has in all.
int64_t read_share(const fs::path& npy, Ranks ranks, Features& share) {
  const Array matrix = parse_npy(sources::read_unpacked(npy), npy.string());
  if (matrix.shape.size() != 2 || matrix.count() == 0 || !is_floating(matrix.dtype)) {
    throw InputError(fmt::format("{} holds {} of shape {}. Features are a matrix of floats, with a row for each image.",
                                 npy.string(), name_of(matrix.dtype), to_string(matrix.shape)));
  }
  const int64_t rows = matrix.shape[0], begin = rows * ranks.rank / ranks.count,
                end = rows * (ranks.rank + 1) / ranks.count;
  share.width = matrix.shape[1];
  share.values.resize((end - begin) * share.width);
  convert(matrix.bytes.data() + begin * share.width * size_of(matrix.dtype), matrix.dtype, share.values.data(),
          DType::f32, std::ssize(share.values));
  for (int64_t row = begin; row < end; ++row) {
    if (!std::ranges::all_of(share.row(row - begin), [](float value) { return std::isfinite(value); })) {
      throw InputError(
          fmt::format("row {} of {} is not finite. Remove it, and its line of the table.", row, npy.string()));
    }
    share.indices.push_back(row);
  }
  return rows;
}

// A table's first line: how it is cut, and the column that gives the class.
struct Header {
  char separator;
  size_t columns, label, row;
  bool by_folder;
};

Header read_header(std::string_view line, const fs::path& table) {
  const size_t cut = line.find_first_of(",;\t");
  const char separator = cut == std::string_view::npos ? ',' : line[cut];
  sources::Fields names;
  sources::split(line, separator, names);
  const auto column = [&](std::string_view wanted) -> size_t {
    return std::ranges::find(names, wanted,
                             [](const std::string& name) { return sources::lowercase(sources::clean(name)); }) -
           names.begin();
  };
  const bool by_folder = column("label") == names.size();
  const size_t label = column(by_folder ? "path" : "label");
  if (label < names.size()) return {separator, names.size(), label, column("row"), by_folder};
  throw InputError(fmt::format("the first line of {} names no column `label` or `path`. Add one.", table.string()));
}

// Each row's class, or "" for none.
std::vector<std::string> read_classes(const fs::path& npy, int64_t rows, std::vector<std::string>& notes) {
  const fs::path table = paths_beside(npy);
  if (!fs::exists(table)) {
    throw InputError(fmt::format("{} has no {} beside it. Write one with a column `label`, and a line for each row.",
                                 npy.string(), table.filename().string()));
  }
  const sources::TextFile file(table, "a table");
  std::optional<Header> header;
  std::vector<std::string> classes;
  sources::Fields fields;
  for (sources::Line line; file.next(line);) {
    if (line.text.empty()) continue;
    if (!header) {
      header = read_header(line.text, table);
      continue;
    }
    sources::split(line.text, header->separator, fields);
    if (fields.empty()) continue;
    const bool too_long = fields.size() > header->columns;
    fields.resize(header->columns);
    if (too_long || (header->row < header->columns && fields[header->row] != std::to_string(classes.size()))) {
      throw InputError(
          fmt::format("{}, line {}, is not that of row {} in {} column(s). Keep the lines in the rows' order.",
                      table.string(), line.number, classes.size(), header->columns));
    }
    const std::string_view cell = sources::clean(fields[header->label]);
    classes.push_back(header->by_folder ? fs::path(cell).parent_path().filename().string() : std::string(cell));
  }
  if (std::ssize(classes) != rows) {
    throw InputError(fmt::format("{} has {} rows, and {} lists {}. They must match, line for row.", npy.string(), rows,
                                 table.string(), classes.size()));
  }
  if (header && header->by_folder) {
    notes.push_back(
        fmt::format("{} has no column `label`, so an image's class is the folder that it lies in", table.string()));
  }
  return classes;
}

std::shared_ptr<const Dataset> labelled_rows(const std::vector<std::string>& of_rows,
                                             const std::vector<std::string>& classes) {
  std::vector<int> labels;
  labels.reserve(of_rows.size());
  for (const std::string& name : of_rows) {
    labels.push_back(name.empty() ? -1 : static_cast<int>(std::ranges::lower_bound(classes, name) - classes.begin()));
  }
  return make_dataset({1, 1}, std::vector<uint8_t>(3 * of_rows.size()), std::move(labels), classes);
}

}  // namespace

bool names_stored_features(const fs::path& path) { return path.extension() == ".npy"; }

StoredFeatures::StoredFeatures(const fs::path& data, const fs::path& val, Ranks ranks) {
  if (!val.empty() && !names_stored_features(val)) {
    throw InputError("--data names stored features, so --val must too. Write them with `tacit embed`.");
  }
  const std::vector<std::string> known = read_classes(data, read_share(data, ranks, train_), splits_.notes);
  std::vector<std::string> asked;
  if (!val.empty()) {
    asked = read_classes(val, read_share(val, ranks, val_), splits_.notes);
    if (val_.width != train_.width) {
      throw InputError(fmt::format("{} has {} features in a row, and {} has {}. Embed both with one network.",
                                   data.string(), train_.width, val.string(), val_.width));
    }
  }
  std::set<std::string> names(known.begin(), known.end());
  names.insert(asked.begin(), asked.end());
  names.erase("");
  const std::vector<std::string> classes(names.begin(), names.end());
  splits_.train = labelled_rows(known, classes);
  if (!val.empty()) splits_.val = labelled_rows(asked, classes);
}

}  // namespace tacit
