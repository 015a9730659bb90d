#include "evaluate/feature_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "data/sources/cells.h"
#include "data/sources/names.h"
#include "data/sources/table_headings.h"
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

// Nothing for a title above it. A flag's column is named, or numbered from 1.
std::optional<TableHeader> read_header(std::string_view line, const DataOptions& options, const fs::path& csv) {
  using sources::table::Heading;
  const size_t cut = line.find_first_of(",;\t");
  const char separator = cut == std::string_view::npos ? ',' : line[cut];
  sources::Cells names;
  sources::split(line, separator, names);
  for (std::string& name : names) name = sources::lowercase(sources::clean(name));
  const auto called = [&](const std::string& name) -> size_t { return std::ranges::find(names, name) - names.begin(); };
  const auto column = [&](const std::string& given, const std::string& usual, Heading meaning) -> size_t {
    if (given.empty() && called(usual) < names.size()) return called(usual);
    if (given.empty()) return std::ranges::find(names, meaning, sources::table::meaning_of) - names.begin();
    const size_t number = std::strtoul(given.c_str(), nullptr, 10);
    return number > 0 && sources::is_whole_number(given) ? number - 1 : called(sources::lowercase(given));
  };
  const TableHeader header{separator,
                           names.size(),
                           called("row"),
                           column(options.path_column, "path", Heading::path),
                           column(options.label_column, "label", Heading::label),
                           column(options.split_column, "split", Heading::split)};
  if (!header.has(header.path) && !header.has(header.label)) return std::nullopt;
  for (const auto& [flag, given, found] : {std::tuple("--path-column", options.path_column, header.path),
                                           {"--label-column", options.label_column, header.label},
                                           {"--split-column", options.split_column, header.split}}) {
    if (given.empty() || given == "none" || header.has(found)) continue;
    throw InputError(fmt::format("{} is \"{}\", and {} has no such column.", flag, given, csv.string()));
  }
  return header;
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

void read_lines(const fs::path& csv, const DataOptions& options, int64_t rows, FeatureTable& table) {
  constexpr size_t longest_record = 1 << 16;
  const sources::TextFile file(csv, "a table");
  table.notes = file.notes();
  std::optional<TableHeader> header;
  sources::Cells fields;
  double last_row = -1;
  for (sources::Line line; file.next(line);) {
    if (!header) {
      if (!line.text.empty()) header = read_header(line.text, options, csv);
      continue;
    }
    std::string text(line.text);
    while (text.size() < longest_record && ends_inside_quotes(text, header->separator) && file.next(line)) {
      (text += '\n') += line.text;
    }
    sources::split(text, header->separator, fields);
    if (fields.empty() && (header->columns > 1 || !header->has(header->label))) continue;
    const bool too_long = fields.size() > header->columns;
    fields.resize(header->columns);
    const double row = header->has(header->row) ? std::strtod(fields[header->row].c_str(), nullptr) : last_row + 1;
    if (too_long || row <= std::exchange(last_row, row)) {
      throw InputError(
          fmt::format("{}, line {}, {}. Give each row one line, in the rows' order.", csv.string(), line.number,
                      too_long ? "has more columns than the header" : "is out of order by the column `row`"));
    }
    if (header->has(header->path)) table.paths.push_back(fields[header->path]);
    if (header->has(header->split)) table.splits.push_back(sources::table::split_in_cell(fields[header->split]));
    if (header->has(header->label)) table.labels.emplace_back(sources::clean(fields[header->label]));
  }
  if (!header) throw InputError(fmt::format("{} names no column `label` or `path`. Add a header.", csv.string()));
  if (header->columns > 1) return;
  // In a lone column of labels, an empty line is a row without one, unless the count shows that it is only a gap.
  std::vector<std::string>& labels = table.labels;
  while (std::ssize(labels) > rows && labels.back().empty()) labels.pop_back();
  if (std::ssize(labels) != rows) std::erase(labels, "");
}

// Paths as another system or another working folder would have them.
void adapt_paths(const fs::path& csv, std::vector<std::string>& paths) {
  const auto is_from_windows = [](const std::string& path) {
    return path.find('/') == std::string::npos && path.find('\\') != std::string::npos;
  };
  if (std::ranges::all_of(paths, is_from_windows)) {
    for (std::string& path : paths) std::ranges::replace(path, '\\', '/');
  }
  std::error_code absent;
  if (fs::exists(paths.front(), absent) || !fs::is_regular_file(csv.parent_path() / paths.front(), absent)) return;
  for (std::string& path : paths) path = (csv.parent_path() / path).string();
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

void read_folders(const fs::path& csv, const DataOptions& options, FeatureTable& table) {
  std::vector<std::string_view> folders = differing_folders(table.paths);
  std::vector<Split> splits = take_splits(folders);
  if (table.splits.empty() && options.split_column != "none") table.splits = std::move(splits);
  if (!table.labels.empty()) return;
  if (options.label_column == "none" || options.subfolders == "none") return table.labels.resize(folders.size());
  for (size_t row = 0; row < folders.size(); ++row) {
    if (std::ranges::count(folders[row], '/') > 1) {
      table.why_no_labels = fmt::format(
          "{} has no column `label`, and its paths are not in class folders side by side, as {} shows. Add that "
          "column.",
          csv.string(), printable(table.paths[row]));
      return table.labels.clear();
    }
    table.labels.emplace_back(folders[row].substr(0, folders[row].find('/')));
  }
  if (std::ranges::all_of(folders, &std::string_view::empty)) return;
  table.notes.push_back(
      fmt::format("{} has no column `label`, so an image's class is the folder that it lies in", csv.string()));
}

}  // namespace

FeatureTable::FeatureTable(const fs::path& npy, int64_t rows, const DataOptions& options) {
  const fs::path csv = paths_beside(npy);
  if (std::error_code absent; !fs::exists(csv, absent)) {
    why_no_labels = fmt::format("{} has no {} beside it. Write one with a column `label`, and a line for each row.",
                                npy.string(), csv.filename().string());
    return;
  }
  read_lines(csv, options, rows, *this);
  if (const int64_t lines = std::max(std::ssize(paths), std::ssize(labels)); lines != rows) {
    throw InputError(fmt::format("{} has {} rows, and {} lists {}. They must match, line for row.", npy.string(), rows,
                                 csv.string(), lines));
  }
  const bool by_column = !labels.empty();
  if (!paths.empty()) {
    adapt_paths(csv, paths);
    read_folders(csv, options, *this);
  }
  if (!splits.empty() && std::ranges::count(splits, Split::train) == 0) {
    // A column may mark only the rows that are held out.
    std::ranges::replace(splits, Split::unknown, Split::train);
    if (const int64_t training = std::ranges::count(splits, Split::train); training == 0 || training == rows) {
      notes.push_back(fmt::format("the splits of {} do not set rows apart for training, so all are", csv.string()));
      splits.clear();
    }
  }
  for (std::string& label : labels) label = by_column ? sources::normal_label(composed(label)) : composed(label);
}

}  // namespace tacit
