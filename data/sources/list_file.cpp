// Turns the rows of a list file, or of a table with several columns, into a listing's entries.
#include <fmt/core.h>

#include <array>

#include "data/sources/listing.h"
#include "data/sources/table_columns.h"
#include "data/sources/table_headings.h"
#include "data/sources/table_labels.h"
#include "io/text.h"

namespace tacit::sources {
namespace table {
namespace {

// Their headings, without the "label_" that pandas puts before each. Without a header, numbers from 0.
Cells one_hot_classes(const Table& table, const std::vector<size_t>& columns) {
  Cells names;
  for (const size_t column : columns) {
    const bool headed = column < table.header().size() && !table.header()[column].empty();
    names.push_back(headed ? table.header()[column] : std::to_string(names.size()));
  }
  if (names.empty()) return names;
  const std::string prefix = names[0].substr(0, names[0].find('_') + 1);
  const auto has_prefix = [&](const std::string& name) { return name.starts_with(prefix) && name != prefix; };
  if (meaning_of(prefix) != Heading::label || !std::ranges::all_of(names, has_prefix)) return names;
  for (std::string& name : names) name.erase(0, prefix.size());
  return names;
}

class RowReader {
 public:
  RowReader(const Table& table, const Columns& columns, Listing& listing, Omissions& omissions)
      : table_(table),
        columns_(columns),
        listing_(listing),
        omissions_(omissions),
        classes_(one_hot_classes(table, columns.one_hot)) {}

  void add(const Row& row) {
    const std::string& path = row[columns_.path];
    if (path.empty()) table_.fail(row.line, "it has no path. Correct or remove the line");
    if (columns_.split != no_column && normal_label(row[columns_.split]).empty() && columns_.validation_value.empty()) {
      return omissions_.add("row(s) with no split", fmt::format("{}, line {}", table_.path(), row.line));
    }
    const std::string label = columns_.one_hot.empty() ? written_label(row) : one_hot_label(row);
    // A label of several words may as well be a name and a camera.
    const bool may_end_in_camera = columns_.camera == no_column && row.last_word_bytes < label.size();
    const std::string last_word = may_end_in_camera ? label.substr(label.size() - row.last_word_bytes) : "";
    const bool ends_in_camera = !last_word.empty() && !camera_number(last_word).empty();
    const bool repeats = !listing_.entries.empty() && listing_.entries.back().label == label;
    listing_.entries.push_back({.path = listing_.text->keep(path),
                                .label = repeats ? listing_.entries.back().label : listing_.text->keep(label),
                                .line = static_cast<int32_t>(row.line),
                                .camera = camera_named(ends_in_camera ? last_word : row[columns_.camera]),
                                .camera_bytes = static_cast<int32_t>(ends_in_camera ? last_word.size() + 1 : 0),
                                .split = split_of(row)});
  }

 private:
  // -1 is kept until all the labels are known.
  std::string written_label(const Row& row) const {
    const std::string& cell = row[columns_.label];
    if (has_image_extension(cell)) {
      table_.fail(row.line, "it names two images. To use the first of each row, give --label-column none");
    }
    return cell.starts_with('-') && plain_number(cell) == "-1" ? "-1" : normal_label(cell);
  }

  bool is_set(const Row& row, size_t column, std::string_view flag) const {
    if (const std::optional<bool> truth = row[column].empty() ? false : truth_of(row[column])) return *truth;
    table_.fail(row.line,
                fmt::format("column {} should be 0 or 1, and is \"{}\". Correct it, or give {} another column "
                            "or none",
                            table_.name_of(column), row[column], flag));
  }

  std::string one_hot_label(const Row& row) const {
    const std::string* label = nullptr;
    for (size_t i = 0; i < classes_.size(); ++i) {
      const size_t column = columns_.one_hot[i];
      if (!is_set(row, column, "--label-column")) continue;
      if (label != nullptr) {
        refuse_several_labels(table_, row.line, fmt::format(R"(both "{}" and "{}" are set)", *label, classes_[i]),
                              fmt::format("or --label-column {} to learn that one alone", table_.name_of(column)));
      }
      label = &classes_[i];
    }
    return label != nullptr ? *label : "";
  }

  Split split_of(const Row& row) const {
    if (!columns_.split_marks.empty()) return marked_split(row);
    if (columns_.split == no_column) return Split::unknown;
    const std::string cell = plain_number(row[columns_.split]);
    if (columns_.numbered_splits) return std::array{Split::train, Split::val, Split::test}.at(std::stoul(cell));
    const Split split = split_in_cell(cell);
    if (!columns_.validation_value.empty()) {
      if (cell == columns_.validation_value) return Split::val;
      return split == Split::unknown || split == Split::train ? Split::train : Split::test;
    }
    if (split != Split::unknown) return split;
    const std::string numbered =
        ". If 0, 1 and 2 mean train, val and test, give --split-column " + table_.name_of(columns_.split);
    table_.fail(row.line,
                fmt::format("\"{0}\" in column {1} is not train, val, test, query or gallery. Give --split-column none "
                            "to use every row, or --split-column {1}=VALUE to validate on the rows that have VALUE{2}",
                            cell, table_.name_of(columns_.split), is_digits(cell) ? numbered : ""));
  }

  // A row with no mark is for training, unless a column marks those.
  Split marked_split(const Row& row) const {
    Split marked = Split::unknown, otherwise = Split::train;
    for (const size_t column : columns_.split_marks) {
      const Split split = split_marked_by(table_.header()[column]);
      if (split == Split::train) otherwise = Split::test;
      if (is_set(row, column, "--split-column")) marked = std::max(marked, split);  // Held out, if any says so.
    }
    return marked == Split::unknown ? otherwise : marked;
  }

  const Table& table_;
  const Columns& columns_;
  Listing& listing_;
  Omissions& omissions_;
  Cells classes_;
};

void require_classes_not_tags(const Table& table, size_t column, const Listing& listing, bool column_given,
                              Omissions& omissions) {
  const Entry* tagged = find_tags(listing, column < table.header().size() ? table.header()[column] : "");
  if (tagged == nullptr) return;
  const std::string evidence = fmt::format("\"{}\" looks like a list of tags", tagged->label);
  if (!column_given) {
    refuse_several_labels(table, tagged->line, evidence,
                          fmt::format("or --label-column {} if each whole cell is a class", table.name_of(column)));
  }
  omissions.tell({fmt::format("{}, line {}: {}, but several labels an image are not read: each whole cell is a class",
                              table.path(), tagged->line, evidence)});
}

Listing read_table(const std::string& path, const DataOptions& options, Omissions& omissions) {
  ImageFinder finder(path, options.image_folder);
  const bool counts_columns = options.label_column.find_first_of("0123456789") == 0 && options.label_column != "2";
  const Table table(path, finder, !counts_columns, omissions);
  const Columns columns = choose_columns(table, options, omissions);

  Listing listing{path};
  listing.classes_from_folders = false;
  RowReader reader(table, columns, listing, omissions);
  table.for_each_row([&](const Row& row) { reader.add(row); });
  if (listing.entries.empty()) return listing;
  if (!columns.validation_value.empty() && std::ranges::count(listing.entries, Split::val, &Entry::split) == 0) {
    table.fail(0, fmt::format("no row has \"{}\" in column {}. Check --split-column", columns.validation_value,
                              table.name_of(columns.split)));
  }
  const std::string where = finder.locate(listing, omissions);

  settle_minus_one(listing, omissions);
  if (options.label_column == "none") drop_repeated_rows(listing);
  require_one_label_each(table, listing);
  if (columns.label != no_column) {
    require_classes_not_tags(table, columns.label, listing, !options.label_column.empty(), omissions);
  }
  const bool paths_alone = table.header().empty() && columns.path == 0 && columns.label == no_column &&
                           columns.one_hot.empty() && columns.split == no_column;
  if (!paths_alone || !where.empty()) {
    omissions.tell(
        {fmt::format("{}: {}{}", path, describe(table, columns), where.empty() ? "" : "; the images are in " + where)});
  }
  return listing;
}

}  // namespace
}  // namespace table

Listing read_list_file(const std::string& path, const DataOptions& options, Omissions& omissions) {
  return table::read_table(path, options, omissions);
}

}  // namespace tacit::sources
