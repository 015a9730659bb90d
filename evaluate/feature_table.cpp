#include "evaluate/feature_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "data/sources/cells.h"
#include "data/sources/names.h"
#include "engine/error.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using sources::Split;

struct TableHeader {
  bool has(size_t column) const { return column < columns; }

  char separator;
  size_t columns, row, path, label, split;
};

// Nothing for a title above it.
std::optional<TableHeader> read_header(std::string_view line) {
  const size_t cut = line.find_first_of(",;\t");
  const char separator = cut == std::string_view::npos ? ',' : line[cut];
  sources::Cells names;
  sources::split(line, separator, names);
  const auto column = [&](std::string_view wanted) -> size_t {
    return std::ranges::find(names, wanted,
                             [](const std::string& name) { return sources::lowercase(sources::clean(name)); }) -
           names.begin();
  };
  const TableHeader header{separator, names.size(), column("row"), column("path"), column("label"), column("split")};
  return header.has(header.path) || header.has(header.label) ? std::optional(header) : std::nullopt;
}

// A quoted cell goes on in the next line if a file's name has a line break.
bool ends_inside_quotes(std::string_view text, char separator) {
  bool inside = false, may_open = true;
  for (const char c : text) {
    const bool turns = c == '"' && (inside || may_open);
    inside = inside != turns;
    may_open = turns || c == separator;
  }
  return inside;
}

void read_lines(const fs::path& csv, FeatureTable& table) {
  constexpr size_t longest_record = 1 << 16;
  const sources::TextFile file(csv, "a table");
  table.notes = file.notes();
  std::optional<TableHeader> header;
  sources::Cells fields;
  double last_row = -1;
  for (sources::Line line; file.next(line);) {
    if (line.text.empty()) continue;
    if (!header) {
      header = read_header(line.text);
      continue;
    }
    std::string text(line.text);
    while (text.size() < longest_record && ends_inside_quotes(text, header->separator) && file.next(line)) {
      (text += '\n') += line.text;
    }
    sources::split(text, header->separator, fields);
    if (fields.empty()) continue;
    const bool too_long = fields.size() > header->columns;
    fields.resize(header->columns);
    const double row = header->has(header->row) ? std::strtod(fields[header->row].c_str(), nullptr) : last_row + 1;
    if (too_long || row <= std::exchange(last_row, row)) {
      throw InputError(fmt::format("{}, line {}, {}. Give each row one line, in the rows' order.", csv.string(),
                                   line.number, too_long ? "has more columns than the header" : "is out of order"));
    }
    if (header->has(header->path)) table.paths.push_back(fields[header->path]);
    if (header->has(header->split)) table.splits.push_back(sources::split_named(fields[header->split]));
    if (header->has(header->label)) table.labels.emplace_back(sources::clean(fields[header->label]));
  }
  if (!header) throw InputError(fmt::format("{} names no column `label` or `path`. Add a header.", csv.string()));
}

// Each path's folder, from the deepest one that they all lie in. It is empty, or ends in a slash.
std::vector<std::string_view> differing_folders(const std::vector<std::string>& paths) {
  std::string_view shared = sources::folder_part(paths.front());
  for (const std::string& path : paths) {
    shared = sources::folder_part(shared.substr(0, std::ranges::mismatch(shared, path).in1 - shared.begin()));
  }
  std::vector<std::string_view> folders;
  folders.reserve(paths.size());
  for (const std::string& path : paths) folders.push_back(sources::folder_part(path).substr(shared.size()));
  return folders;
}

// Takes the first name off each folder, if all those are splits and one is for training.
std::vector<Split> take_splits(std::vector<std::string_view>& folders) {
  const auto first_name = [](std::string_view folder) { return folder.substr(0, folder.find('/')); };
  sources::NameSet names;
  for (const std::string_view folder : folders) names.insert(first_name(folder));
  const auto by_name = sources::splits_among(names);
  const auto trains = [](const auto& entry) { return entry.second == Split::train; };
  if (by_name.size() < names.size() || std::ranges::none_of(by_name, trains)) return {};
  std::vector<Split> splits;
  for (std::string_view& folder : folders) {
    splits.push_back(by_name.at(first_name(folder)));
    folder.remove_prefix(first_name(folder).size() + 1);
  }
  return splits;
}

void read_folders(const fs::path& csv, FeatureTable& table) {
  std::vector<std::string_view> folders = differing_folders(table.paths);
  const bool all_in_one = std::ranges::all_of(folders, &std::string_view::empty);
  if (std::vector<Split> splits = take_splits(folders); table.splits.empty()) table.splits = std::move(splits);
  if (!table.labels.empty()) return;
  for (size_t row = 0; row < folders.size(); ++row) {
    if (std::ranges::count(folders[row], '/') > 1) {
      table.why_no_labels = fmt::format(
          "{} has no column `label`, and its paths are not in class folders side by side, as {} shows. Add that "
          "column.",
          csv.string(), printable(table.paths[row]));
      return table.labels.clear();
    }
    const bool has_class = all_in_one || !folders[row].empty();
    table.labels.push_back(has_class ? fs::path(table.paths[row]).parent_path().filename().string() : "");
  }
  if (std::ranges::all_of(folders, &std::string_view::empty)) return;
  table.notes.push_back(
      fmt::format("{} has no column `label`, so an image's class is the folder that it lies in", csv.string()));
}

}  // namespace

FeatureTable::FeatureTable(const fs::path& npy, int64_t rows) {
  const fs::path csv = paths_beside(npy);
  if (std::error_code absent; !fs::exists(csv, absent)) {
    why_no_labels = fmt::format("{} has no {} beside it. Write one with a column `label`, and a line for each row.",
                                npy.string(), csv.filename().string());
    return;
  }
  read_lines(csv, *this);
  if (const int64_t lines = std::max(std::ssize(paths), std::ssize(labels)); lines != rows) {
    throw InputError(fmt::format("{} has {} rows, and {} lists {}. They must match, line for row.", npy.string(), rows,
                                 csv.string(), lines));
  }
  const bool by_column = !labels.empty();
  if (!paths.empty()) read_folders(csv, *this);
  for (std::string& label : labels) label = by_column ? sources::normal_label(composed(label)) : composed(label);
}

}  // namespace tacit
