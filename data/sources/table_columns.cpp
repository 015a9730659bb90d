#include "data/sources/table_columns.h"

#include <fmt/core.h>

#include <charconv>
#include <functional>
#include <numeric>

#include "data/sources/names.h"
#include "data/sources/table_headings.h"
#include "data/sources/table_labels.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit::sources::table {
namespace {

using ColumnList = std::vector<size_t>;

// How many of a column's cells are of each kind.
struct Contents {
  static constexpr int64_t most_kept = 1000, convincing = 10;

  int64_t filled = 0, truths = 0, images = 0, split_names = 0, split_numbers = 0;
  bool all_cameras = true;
  std::set<Split> splits;
  std::string last_word;  // Tables are often sorted, and a split's name is slow to parse.
  Split last_split = Split::unknown;
  std::vector<int64_t> first_numbers;  // Up to the first cell that is none.
  std::set<std::string> sentences;     // Among the first cells, those of five words or more.

  void add(const std::string& cell) {
    if (cell.empty()) return;
    const std::string plain = plain_number(cell);
    int64_t number = 0;
    const bool counts = is_digits(plain) && std::from_chars(plain.data(), &plain.back() + 1, number).ec == std::errc();
    if (counts && std::ssize(first_numbers) == filled && filled < most_kept) {
      first_numbers.push_back(number);
    }
    all_cameras = all_cameras && (counts || !camera_number(cell).empty());
    ++filled;
    truths += truth_of(cell).has_value() ? 1 : 0;
    split_numbers += counts && number <= 2 ? 1 : 0;
    if (counts) return;
    if (filled <= most_kept && std::ranges::count(cell, ' ') >= 4) sentences.insert(cell);
    images += has_image_extension(cell) ? 1 : 0;
    if (cell != last_word) last_split = split_named(last_word = cell);
    if (last_split == Split::unknown) return;
    ++split_names;
    splits.insert(last_split);
  }

  bool all(int64_t count) const { return filled > 0 && count == filled; }

  // Whether most rows have a sentence of their own, as captions do.
  bool is_prose() const { return filled >= convincing && 4 * std::ssize(sentences) > 3 * std::min(filled, most_kept); }

  // Whether it gives each row a number of its own.
  bool numbers_the_rows() const {
    const int64_t count = std::ssize(first_numbers);
    if (count < 2 || count < std::min(filled, most_kept)) return false;
    const std::set<int64_t> distinct(first_numbers.begin(), first_numbers.end());
    return std::ssize(distinct) == count && (count >= convincing || *distinct.rbegin() - *distinct.begin() < count);
  }
};

std::string listed(const Table& table, const ColumnList& columns, std::string_view conjunction) {
  constexpr size_t most_named = 8;
  std::string text;
  for (size_t i = 0; i < std::min(columns.size(), most_named); ++i) {
    text += (i == 0                   ? ""
             : i + 1 < columns.size() ? ", "
                                      : fmt::format(" {} ", conjunction)) +
            table.name_of(columns[i]);
  }
  return columns.size() > most_named ? fmt::format("{} {} {} more", text, conjunction, columns.size() - most_named)
                                     : text;
}

class Chooser {
 public:
  Chooser(const Table& table, const DataOptions& options, Omissions& omissions)
      : table_(table), options_(options), omissions_(omissions) {
    contents_.resize(std::max(table.header().size(), table.image_columns().back() + 1));
    const bool one_path = table.image_columns().size() == 1 && options.path_column.empty();
    table.for_each_row([&](const Row& row) {
      contents_.resize(std::max(contents_.size(), row.cells.size()));
      for (size_t column = 0; column < row.cells.size(); ++column) {
        if (!one_path || column != table.image_columns().front()) contents_[column].add(row[column]);
      }
    });
    free_.resize(contents_.size());
    std::iota(free_.begin(), free_.end(), 0);
  }

  // What the flags name is taken first.
  Columns choose() && {
    choose_path();
    const bool label_given = !options_.label_column.empty(), split_given = !options_.split_column.empty();
    if (label_given) take_given_label();
    if (split_given) take_given_split();
    if (!label_given && headed()) take_one_hot_with_any_headings();
    if (!split_given) find_split();
    if (headed()) columns_.camera = take(first_of(headed_as(Heading::camera)));
    if (!label_given && columns_.one_hot.empty()) headed() ? find_headed_label() : find_bare_label();
    const bool words_to_spare = table_.spaced() && columns_.label != no_column && columns_.label + 1 == header().size();
    if ((!headed() || words_to_spare) && columns_.camera == no_column && columns_.label != no_column) {
      const size_t next = std::max(columns_.path, columns_.label) + 1;
      if (std::ranges::binary_search(free_, next)) columns_.camera = next;
    }
    for (const auto& [flag, text] : unmet_) {
      if (!free_.empty()) refuse_flag(flag, text);
      omissions_.tell({fmt::format("{} has no column for {} {}", table_.path(), flag, text)});
    }
    return columns_;
  }

 private:
  const Cells& header() const { return table_.header(); }
  bool headed() const { return !header().empty(); }
  std::string_view heading(size_t column) const {
    return column < header().size() ? header()[column] : std::string_view();
  }
  static size_t first_of(const ColumnList& columns) { return columns.empty() ? no_column : columns.front(); }

  template <class Test>
  ColumnList free_where(const Test& test) const {
    ColumnList columns;
    std::ranges::copy_if(free_, std::back_inserter(columns), test);
    return columns;
  }
  ColumnList headed_as(Heading meaning) const {
    return free_where([&](size_t column) { return meaning_of(heading(column)) == meaning; });
  }
  bool is_truths(size_t column) const { return contents_[column].all(contents_[column].truths); }
  // The other cells are then reported by their lines.
  bool mostly_truths(size_t column) const { return 4 * contents_[column].truths > 3 * contents_[column].filled; }

  size_t take(size_t column) {
    std::erase(free_, column);
    return column;
  }
  ColumnList take(const ColumnList& columns) {
    std::erase_if(free_, [&](size_t column) { return std::ranges::binary_search(columns, column); });
    return columns;
  }

  // ---- Flags ----

  // By its heading, or else by its number.
  size_t column_called(std::string_view name) const {
    const std::string wanted = composed(name);
    for (const bool exactly : {true, false}) {
      for (size_t column = 0; column < header().size(); ++column) {
        const std::string own = composed(header()[column]);
        if (exactly ? own == wanted : plain_heading(own) == plain_heading(wanted)) return column;
      }
    }
    size_t number = 0;
    if (is_digits(name)) std::from_chars(name.data(), name.data() + name.size(), number);
    return number >= 1 && number <= contents_.size() ? number - 1 : no_column;
  }

  // A flag serves every table of a command, so it may name several columns. Each table takes the first that it has.
  static std::vector<std::string_view> alternatives(const std::string& text) {
    std::vector<std::string_view> names = pieces_of(text, ",");
    names.insert(names.begin(), text);
    return names;
  }

  [[noreturn]] void refuse_flag(const std::string& flag, const std::string& text) const {
    ColumnList all(contents_.size());
    std::iota(all.begin(), all.end(), 0);
    table_.fail(0, fmt::format("{0} is \"{1}\", and the columns are {2}. Name one of those. For tables with different "
                               "headings, give each one's with commas between, as in {0} {1},OTHER",
                               flag, text, listed(table_, all, "and")));
  }

  size_t take_given(const std::string& flag, size_t column) {
    if (std::ranges::binary_search(free_, column)) return take(column);
    table_.fail(0, fmt::format("{} names column {}, which holds the {}. Name another", flag, table_.name_of(column),
                               column == columns_.path ? "paths" : "labels"));
  }

  void take_given_label() {
    for (const std::string_view name : alternatives(options_.label_column)) {
      if (name == "none") return;
      if (const size_t column = column_called(name); column != no_column) {
        columns_.label = take_given("--label-column", column);
        return;
      }
      const size_t dots = name.find("..");
      if (dots == std::string_view::npos) continue;
      const size_t first = column_called(name.substr(0, dots)), last = column_called(name.substr(dots + 2));
      if (first >= last || last == no_column) continue;
      for (size_t column = first; column <= last; ++column) {
        columns_.one_hot.push_back(take_given("--label-column", column));
      }
      return;
    }
    unmet_.emplace_back("--label-column", options_.label_column);
  }

  void take_given_split() {
    for (const std::string_view name : alternatives(options_.split_column)) {
      if (name == "none") {
        take(split_columns());  // Nor is it the labels.
        take(split_marks());
        return;
      }
      const size_t equals = column_called(name) == no_column ? std::min(name.rfind('='), name.size()) : name.size();
      const size_t column = column_called(name.substr(0, equals));
      if (column == no_column) continue;
      take_given("--split-column", column);
      if (equals < name.size()) columns_.validation_value = plain_number(std::string(name.substr(equals + 1)));
      use_as_split(column);
      return;
    }
    if (!split_columns().empty() || !split_marks().empty()) refuse_flag("--split-column", options_.split_column);
    unmet_.emplace_back("--split-column", options_.split_column);
  }

  // ---- Paths ----

  void choose_path() {
    if (!options_.path_column.empty() && contents_.size() > 1) {
      for (const std::string_view name : alternatives(options_.path_column)) {
        columns_.path = take(column_called(name));
        if (columns_.path != no_column) return;
      }
      refuse_flag("--path-column", options_.path_column);
    }
    ColumnList columns = table_.image_columns();
    const auto of_masks = [&](size_t column) { return mentions_masks(heading(column)); };
    const ColumnList by_heading = free_where([&](size_t column) { return heads_images(heading(column)); });
    if (std::ranges::all_of(columns, of_masks) && !by_heading.empty()) columns = by_heading;
    const auto prefer = [&](const auto& test) {
      if (std::ranges::any_of(columns, test)) std::erase_if(columns, std::not_fn(test));
    };
    prefer(std::not_fn(of_masks));
    prefer([&](size_t column) { return contents_[column].images > 0; });
    prefer([&](size_t column) { return meaning_of(heading(column)) != Heading::label; });
    prefer([&](size_t column) { return meaning_of(heading(column)) != Heading::row_number; });
    prefer([&](size_t column) { return heads_images(heading(column)); });
    prefer([&](size_t column) { return meaning_of(heading(column)) != Heading::id; });
    if (columns.size() > 1 && headed()) {
      table_.fail(0, fmt::format("either {} could name the images. Choose one with --path-column",
                                 listed(table_, columns, "or")));
    }
    columns_.path = take(columns.front());
  }

  // ---- Splits ----

  // CelebA's list_eval_partition.txt has no header.
  bool is_partition(size_t column) const {
    if (headed()) return plain_heading(heading(column)) == "partition";
    const Contents& cells = contents_[column];
    return contents_.size() == 2 && cells.all(cells.split_numbers) &&
           without_extension(table_.path()).ends_with("partition");
  }
  bool is_fold(size_t column) const { return plain_heading(heading(column)).ends_with("fold"); }

  bool names_splits(size_t column) const {
    const Contents& cells = contents_[column];
    const Heading meaning = meaning_of(heading(column));
    if (meaning == Heading::split || is_partition(column)) return cells.filled > 0;
    if (meaning == Heading::label) return false;
    if (meaning == Heading::maybe_split) return cells.split_names > 0 || has_short_split_names(column);
    if (cells.all(cells.split_names))
      return cells.splits.size() > 1 || (headed() && cells.splits.contains(Split::train));
    // One stray word does not make it the labels, unless it is the only column that could be.
    return cells.splits.size() > 1 && cells.splits.contains(Split::train) && free_.size() > 1 &&
           2 * cells.split_names > cells.filled;
  }

  // Such as "tr" and "te", which may be languages too, so every row must have one.
  bool has_short_split_names(size_t column) const {
    std::set<Split> splits;
    table_.for_each_row([&](const Row& row) {
      if (!splits.contains(Split::unknown)) splits.insert(split_in_cell(row[column]));
    });
    return splits.size() > 1 && !splits.contains(Split::unknown);
  }

  ColumnList split_columns() const {
    return free_where([&](size_t column) { return names_splits(column); });
  }

  bool marks_a_split(size_t column) const {
    const Split split = split_marked_by(heading(column));
    if (split != Split::train && split != Split::val && split != Split::test) return false;
    return says_is(column) ? contents_[column].filled > 0 : mostly_truths(column);
  }

  // As is_train does, where a bare "train" may be a class.
  bool says_is(size_t column) const { return plain_heading(heading(column)).starts_with("is"); }
  bool surely_marks_a_split(size_t column) const { return marks_a_split(column) && says_is(column); }

  ColumnList split_marks() const {
    const bool among_classes = free_where([&](size_t c) { return is_truths(c) && !marks_a_split(c); }).size() > 1;
    return free_where([&](size_t c) { return among_classes ? surely_marks_a_split(c) : marks_a_split(c); });
  }

  void use_as_split(size_t column) {
    const Contents& cells = contents_[column];
    if (columns_.validation_value.empty() && marks_a_split(column)) {
      columns_.split_marks = {column};
      return;
    }
    columns_.split = column;
    columns_.numbered_splits = columns_.validation_value.empty() && cells.all(cells.split_numbers) &&
                               (is_partition(column) || (!options_.split_column.empty() && !is_fold(column)));
  }

  void find_split() {
    ColumnList named = take(split_columns());
    const ColumnList marks = take(split_marks());
    const auto has_own_heading = [&](size_t column) { return meaning_of(heading(column)) == Heading::split; };
    if (std::ranges::any_of(named, has_own_heading)) std::erase_if(named, std::not_fn(has_own_heading));
    if (named.size() > 1) {
      table_.fail(0, fmt::format("either {} could give the split. Choose one with --split-column, or give it none",
                                 listed(table_, named, "or")));
    }
    if (named.empty()) {
      columns_.split_marks = marks;
    } else {
      use_as_split(named.front());
    }
  }

  // ---- Labels ----

  // Whether every row has exactly one of these set.
  bool are_one_hot(const ColumnList& columns) const {
    bool one_each = columns.size() > 1;
    const auto count = [&](const Row& row) {
      one_each = one_each && std::ranges::count_if(columns, [&](size_t c) { return truth_of(row[c]) == true; }) == 1;
    };
    if (one_each) table_.for_each_row(count);
    return one_each;
  }

  // A class may be called "train", "camera" or "target".
  void take_one_hot_with_any_headings() {
    const ColumnList truths =
        free_where([&](size_t column) { return is_truths(column) && !surely_marks_a_split(column); });
    const auto is_other = [&](size_t column) {
      const Heading meaning = meaning_of(heading(column));
      if (plain_heading(heading(column)) == "label") return true;
      return !is_truths(column) && !names_splits(column) &&
             (meaning == Heading::label || meaning == Heading::minor_label || could_be_labels(column));
    };
    const bool all_splits = std::ranges::all_of(truths, [&](size_t column) { return marks_a_split(column); });
    if (!all_splits && free_where(is_other).empty() && are_one_hot(truths)) columns_.one_hot = take(truths);
  }

  bool could_be_labels(size_t column) const {
    const Contents& cells = contents_[column];
    if (cells.filled == 0 || cells.images > 0 || (column < columns_.path && cells.numbers_the_rows())) return false;
    switch (meaning_of(heading(column))) {
      case Heading::unknown: return !cells.is_prose();
      case Heading::path: return true;
      case Heading::id: return column > columns_.path;
      case Heading::maybe_split: return !is_fold(column);
      default: return false;
    }
  }

  // Such as class_id and class_name.
  bool group_alike(size_t a, size_t b) const {
    std::unordered_map<std::string, std::string> forward, backward;
    bool alike = true;
    table_.for_each_row([&](const Row& row) {
      alike = alike && forward.try_emplace(row[a], row[b]).first->second == row[b] &&
              backward.try_emplace(row[b], row[a]).first->second == row[a];
    });
    return alike;
  }

  void choose_label_among(const ColumnList& columns) {
    if (columns.size() <= 1) {
      columns_.label = take(first_of(columns));
      return;
    }
    ColumnList truths = columns;
    std::erase_if(truths, [&](size_t column) { return !is_truths(column); });
    const std::string range = truths.size() < 2
                                  ? ""
                                  : fmt::format(", or one-hot columns as in --label-column {}..{}",
                                                table_.name_of(truths.front()), table_.name_of(truths.back()));
    table_.fail(0, fmt::format("either {} could be the labels. Choose one with --label-column{}. For no labels, give "
                               "--label-column none",
                               listed(table_, columns, "or"), range));
  }

  void find_headed_label() {
    for (const Heading meaning : {Heading::label, Heading::minor_label}) {
      ColumnList named = headed_as(meaning);
      if (meaning == Heading::minor_label) {
        std::erase_if(named,
                      [&](size_t column) { return column < columns_.path && contents_[column].numbers_the_rows(); });
      }
      if (named.empty()) continue;
      const auto plainest = std::ranges::find_if(named, [&](size_t c) { return plain_heading(heading(c)) == "label"; });
      if (plainest != named.end())
        named = {*plainest != named[0] && group_alike(named[0], *plainest) ? named[0] : *plainest};
      constexpr size_t most_compared = 8;
      const auto like_the_first = [&](size_t column) { return group_alike(named[0], column); };
      if (named.size() <= most_compared && std::all_of(named.begin() + 1, named.end(), like_the_first)) named.resize(1);
      return choose_label_among(named);
    }
    const ColumnList others = free_where([&](size_t column) { return could_be_labels(column); });
    if (others.size() > 1 && std::ranges::all_of(others, [&](size_t column) { return mostly_truths(column); })) {
      columns_.one_hot = take(others);
    } else {
      choose_label_among(others);
    }
  }

  // Without a header, the label follows the path, and a camera may follow that. Or the label comes first.
  void find_bare_label() {
    const ColumnList after = free_where([&](size_t column) { return column > columns_.path; });
    if (after.empty()) {
      return choose_label_among(free_where([&](size_t column) { return !contents_[column].numbers_the_rows(); }));
    }
    if (after.size() > 2 && std::ranges::all_of(after, [&](size_t column) { return is_truths(column); })) {
      columns_.one_hot = take(after);
      return;
    }
    columns_.label = take(after[0]);
    // Rows of different lengths, unless some only lack their camera.
    for (size_t i = 1; i < after.size(); ++i) {
      const Contents& cells = contents_[after[i]];
      if (cells.filled == 0 || cells.filled >= contents_[after[i - 1]].filled) continue;
      if (i == 1 && cells.all_cameras) continue;
      refuse_several_labels(table_, 0, "some rows have more cells than others",
                            fmt::format("or --label-column {} to take each row's first", after[0] + 1));
    }
  }

  const Table& table_;
  const DataOptions& options_;
  Omissions& omissions_;
  std::vector<Contents> contents_;
  ColumnList free_;  // Those that have no role yet, in order.
  Columns columns_;
  // Flags that name no column. That is no fault in a table that has none to spare, such as a list to predict.
  std::vector<std::pair<std::string, std::string>> unmet_;
};

}  // namespace

Columns choose_columns(const Table& table, const DataOptions& options, Omissions& omissions) {
  return Chooser(table, options, omissions).choose();
}

std::string describe(const Table& table, const Columns& columns) {
  std::string text = "images from column " + table.name_of(columns.path);
  if (!columns.one_hot.empty()) {
    text += ", one-hot labels from " + listed(table, columns.one_hot, "and");
  } else {
    text += columns.label == no_column ? ", no labels" : ", labels from " + table.name_of(columns.label);
  }
  if (columns.camera != no_column) text += ", cameras from " + table.name_of(columns.camera);
  if (columns.split != no_column) text += ", splits from " + table.name_of(columns.split);
  if (columns.numbered_splits) text += " (0 train, 1 val, 2 test)";
  if (!columns.split_marks.empty()) text += ", splits from " + listed(table, columns.split_marks, "and");
  return text;
}

}  // namespace tacit::sources::table
