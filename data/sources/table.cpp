#include "data/sources/table.h"

#include <fmt/core.h>

#include "data/sources/table_headings.h"
#include "engine/error.h"
#include "io/text.h"

namespace tacit::sources::table {
namespace {

constexpr std::string_view separators = "\t,;| ";
constexpr size_t most_leading_words = 12, most_columns_tried = 256;

bool has_known_heading(const Cells& cells) {
  return std::ranges::any_of(
      cells, [](const std::string& cell) { return heads_images(cell) || meaning_of(cell) == Heading::label; });
}

// As one-hot labels are.
bool all_truths_after(const Cells& cells, size_t column) {
  return cells.size() > column + 2 && std::all_of(cells.begin() + static_cast<int64_t>(column) + 1, cells.end(),
                                                  [](const std::string& cell) { return truth_of(cell).has_value(); });
}

// Whether the line ends inside a cell that opens with a quote, as one with a line break in it does.
bool ends_in_open_quote(std::string_view line, char separator) {
  bool open = false;
  for (size_t at = line.find('"'); at != std::string_view::npos; at = line.find('"', at + 1)) {
    if (!open) {
      open = at == 0 || line[at - 1] == separator;
    } else if (line.substr(at + 1).starts_with('"')) {
      ++at;
    } else {
      open = false;
    }
  }
  return open;
}

}  // namespace

const std::string& Row::operator[](size_t column) const {
  static const std::string none;
  return column < cells.size() ? cells[column] : none;
}

Table::Table(const std::string& path, ImageFinder& finder, bool joins_words, Omissions& omissions)
    : path_(path),
      text_(path, "an image, a tar file or a text file that lists images. Give one of those, or a folder"),
      finder_(finder) {
  omissions.tell(text_.notes());
  find_format();
  find_header(omissions);
  if (spaced() && joins_words) find_wordy_column();
}

void Table::find_format() {
  constexpr int64_t lines_to_try = 1000;
  constexpr size_t bytes_to_try = 256 << 10, bytes_of_a_line = 8 << 10;  // It may be a long text of another kind.
  std::vector<Line> lines;
  size_t bytes = 0;
  for (Line line; bytes < bytes_to_try && text_.next(line) && line.number <= lines_to_try;) {
    line.text = line.text.substr(0, bytes_of_a_line);
    bytes += line.text.size();
    if (!line.text.empty()) lines.push_back(line);
  }
  if (find_paths(lines)) return;
  if (!lines.empty() && (lines[0].text.starts_with("{\"") || lines[0].text.starts_with("[{") || lines[0].text == "{")) {
    fail(0, "it is JSON, and tacit reads tables as CSV. Convert it, or give the folder of its images");
  }
  using Area = ImageFinder::Area;
  for (const Area area : {Area::given, Area::own, Area::beside}) {
    for (bool deeper = !lines.empty(); deeper; deeper = finder_.index_of(area).deepen()) {
      if (find_ids(lines, finder_.index_of(area))) return;
    }
  }

  Cells cells;
  for (const Line& line : lines) {
    for (const char separator : separators) {
      if (separator != ' ' && line.text.find(separator) == std::string_view::npos) continue;
      split(line.text, separator, cells);
      const auto named = std::ranges::find_if(cells, has_image_extension);
      if (named == cells.end()) continue;
      if ((finder_.find_above(*named) || finder_.find_foreign_start(*named)) && find_paths(lines)) return;
      throw InputError(cannot_find(path_, line.number, *named));
    }
  }
  throw InputError(
      fmt::format("{} lists no images. Each line should have an image's path or id, and perhaps its label. If these "
                  "are ids, name the folder of their images with --image-folder.",
                  path_));
}

bool Table::find_paths(const std::vector<Line>& lines) {
  for (size_t leading_words = 0; leading_words <= most_leading_words; ++leading_words) {
    if (find_paths(lines, leading_words)) return true;
  }
  return false;
}

// By the first line that has an existing file's path.
bool Table::find_paths(const std::vector<Line>& lines, size_t leading_words) {
  Cells cells;
  for (const Line& line : lines) {
    if (leading_words > 0 && line.text.starts_with('#')) continue;
    for (const char separator : leading_words > 0 ? std::string_view(" ") : std::string_view("\t,;| \n")) {
      split(line.text, separator, cells, leading_words);
      Format format{separator, leading_words};
      for (size_t column = 0; column < std::min(cells.size(), most_columns_tried); ++column) {
        if (finder_.is_path(cells[column])) format.image_columns.push_back(column);
      }
      if (format.image_columns.empty()) continue;
      if (cells.size() == 1) format.separator = separator_elsewhere();
      if (leading_words == 0) format.leading_words = format.image_columns.front();
      format_ = std::move(format);
      return true;
    }
  }
  return false;
}

// By the column in which the most cells are the ids or names of images.
bool Table::find_ids(const std::vector<Line>& lines, const FolderIndex& index) {
  std::vector<Format> formats;
  for (const char separator : separators) formats.push_back({separator});
  for (size_t words = 1; words <= most_leading_words; ++words) formats.push_back({' ', words});

  size_t best = 0;
  Cells cells;
  for (Format& format : formats) {
    std::map<size_t, std::set<std::string>> found;  // By column.
    bool headed = false;  // It breaks a tie, as between the comma and the semicolon in "7,0;cat".
    for (const Line& line : lines) {
      split(line.text, format.separator, cells, format.leading_words);
      headed = headed || (found.empty() && cells.size() > 1 && has_known_heading(cells));
      for (size_t column = 0; column < std::min(cells.size(), most_columns_tried); ++column) {
        if (!index.find(cells[column]).empty()) found[column].insert(cells[column]);
      }
    }
    // The labels 0 and 1 may well be the names of two images.
    std::erase_if(found, [&](const auto& column) {
      return std::ranges::all_of(column.second, is_whole_number) && 4 * column.second.size() < lines.size() - 1;
    });
    size_t most = 0;
    for (const auto& [column, names] : found) most = std::max(most, names.size());
    const size_t score = 2 * most + (headed ? 1 : 0);
    if (most == 0 || score <= best) continue;
    best = score;
    for (const auto& [column, names] : found) {
      if (2 * names.size() > most) format.image_columns.push_back(column);
    }
    format_ = format;
    index_ = &index;
  }
  return best > 0;
}

// Where the first line has only a path, others may have labels. Finds the separator that follows a path in any.
char Table::separator_elsewhere() const {
  Cells cells;
  for (Line other; text_.next(other);) {
    if (has_image_extension(clean(other.text))) continue;
    for (const char separator : separators) {
      if (other.text.find(separator) == std::string_view::npos) continue;
      split(other.text, separator, cells);
      const bool follows_path = !cells.empty() && has_image_extension(cells.front());
      if (follows_path && (cells.size() > 1 || separator != ' ')) return separator;
    }
  }
  return '\n';
}

// It lies above the first image, perhaps among titles, units and a count of the rows.
void Table::find_header(Omissions& omissions) {
  std::vector<std::pair<int64_t, Cells>> unknown;
  Cells commented;
  Row row;
  for (Line line; next_cells(line, row); before_rows_ = line) {
    if (is_comment(line, row.cells)) {
      row.cells[0] = clean(std::string_view(row.cells[0]).substr(row.cells[0].starts_with('#') ? 1 : 0));
      if (spaced() && row.cells[0].empty()) row.cells.erase(row.cells.begin());
      if (heads_images(row[image_columns().front()])) commented = row.cells;
      continue;
    }
    if (names_an_image(row) && !counts_the_rows(line, row)) break;
    const bool known = has_known_heading(row.cells);
    if (!known && !(row.cells.size() == 1 && is_digits(row[0]))) unknown.emplace_back(row.line, row.cells);
    if (known || !has_known_heading(header_)) header_ = row.cells;
  }
  header_as_written_ = header_;
  if (!fit_header(row.cells)) {
    header_ = commented.size() == row.cells.size() && commented.size() > 1 ? commented : Cells();
  }
  if (!header_.empty() && !spaced()) most_cells_ = std::max(header_.size(), row.cells.size());
  for (const auto& [line, cells] : unknown) {
    const bool heads_classes = cells == header_as_written_ && !header_.empty() && all_truths_after(row.cells, 0);
    if (!heads_classes) omissions.add("line(s) above the first image", fmt::format("{}, line {}", path_, line));
  }
}

// CelebA's first line is 202599, which is also the id of its last image. A header or a file's name follows it.
bool Table::counts_the_rows(Line line, const Row& row) const {
  Row next;
  if (row.cells.size() != 1 || !is_digits(row[0]) || !next_cells(line, next)) return false;
  const std::string& path = next[image_columns().front()];
  return has_image_extension(path) || (next.cells.size() > 1 && !is_digits(path) && !is_found(path));
}

// Lines the headings up with the first row. False if they are only a title.
bool Table::fit_header(const Cells& first) {
  const size_t path = image_columns().front();
  const auto heads_paths = [&](size_t column) { return column < header_.size() && heads_images(header_[column]); };
  // R gives its row names no heading, and CelebA its file names.
  if (header_.size() + 1 == first.size() && !heads_paths(path) &&
      (path > 0 ? heads_paths(path - 1) : header_.size() > 2 && all_truths_after(first, 0))) {
    header_.insert(header_.begin(), "");
  }
  if (header_.size() < 2 || header_.size() <= path) return false;
  if (!spaced()) return true;
  if (header_.size() > first.size()) return false;
  return heads_paths(path) ||
         (header_.size() == first.size() && (has_known_heading(header_) || all_truths_after(first, path)));
}

// The label's, which takes any words that a row has to spare.
void Table::find_wordy_column() {
  size_t column = image_columns().front() + 1;
  if (!header_.empty()) {
    for (size_t other = header_.size(); other-- > image_columns().front() + 1;) {
      if (meaning_of(header_[other]) == Heading::label) column = other;
    }
    columns_after_words_ = header_.size() - std::min(column + 1, header_.size());
  } else {
    std::set<Split> last_words;
    Row row;
    for (Line line = before_rows_; !last_words.contains(Split::unknown) && next_cells(line, row);) {
      if (!is_comment(line, row.cells)) last_words.insert(split_named(row.cells.back()));
    }
    columns_after_words_ = last_words.size() > 1 && !last_words.contains(Split::unknown) ? 1 : 0;
  }
  wordy_column_ = column;
}

bool Table::next_cells(Line& line, Row& row) const {
  constexpr int most_lines_in_a_cell = 100;
  const char separator = format_.separator;
  while (text_.next(line)) {
    row.line = line.number;
    std::string_view text = line.text;
    if (separator != ' ' && separator != '\n' && ends_in_open_quote(text, separator)) {
      for (Line last = line; last.number < row.line + most_lines_in_a_cell && text_.next(last);) {
        if (last.text.empty()) continue;
        const std::string_view whole(text.begin(), last.text.end());
        if (ends_in_open_quote(whole, separator)) continue;
        const bool ends_cell =
            last.text.ends_with('"') || last.text.find(std::string{'"', separator}) != std::string_view::npos;
        if (!ends_cell) break;  // The quote was a stray.
        text = whole;
        line = last;
        break;
      }
    }
    split(text, separator, row.cells, format_.leading_words);
    if (line.number > row.line) {
      for (std::string& cell : row.cells)
        std::ranges::replace_if(
            cell, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    }
    line.text = text;
    if (!row.cells.empty()) return true;
  }
  return false;
}

bool Table::is_found(const std::string& cell) const {
  return index_ != nullptr ? !index_->find(cell).empty() : finder_.is_path(cell);
}

bool Table::names_an_image(const Row& row) const {
  return std::ranges::any_of(image_columns(), [&](size_t column) {
    return has_image_extension(row[column]) || (!heads_images(row[column]) && is_found(row[column]));
  });
}

bool Table::is_comment(const Line& line, const Cells& cells) const {
  const size_t path = image_columns().front();
  return line.text.starts_with('#') && (path >= cells.size() || !is_found(cells[path]));
}

void Table::join_words(Row& row) const {
  row.last_word_bytes = 0;
  Cells& cells = row.cells;
  if (wordy_column_ >= cells.size() || cells.size() <= wordy_column_ + 1 + columns_after_words_) return;
  if (is_whole_number(cells[wordy_column_]) || all_truths_after(cells, wordy_column_ - 1)) return;
  const auto first = cells.begin() + static_cast<int64_t>(wordy_column_);
  const auto end = cells.end() - static_cast<int64_t>(columns_after_words_);
  row.last_word_bytes = end[-1].size();
  for (auto word = first + 1; word != end; ++word) first->append(" ").append(*word);
  cells.erase(first + 1, end);
}

void Table::for_each_row(const std::function<void(const Row&)>& visit) const {
  Row row;
  for (Line line = before_rows_; next_cells(line, row);) {
    if (row.cells == header_as_written_ || is_comment(line, row.cells)) continue;
    if (const std::string& cell = row[image_columns().front()];
        index_ == nullptr && !cell.empty() && !names_an_image(row)) {
      fail(row.line, fmt::format("\"{}\" is not an image file. Each line should be a path, or a path and a label, "
                                 "with quotes around any that holds the separator",
                                 cell));
    }
    if (row.cells.size() > most_cells_) {
      fail(row.line, fmt::format("it has {} fields, and the header {}. Put quotes around any that holds the separator",
                                 row.cells.size(), most_cells_));
    }
    join_words(row);
    visit(row);
  }
}

std::string Table::name_of(size_t column) const {
  const bool headed = column < header_.size() && !header_[column].empty();
  return headed ? fmt::format("\"{}\"", header_[column]) : std::to_string(column + 1);
}

void Table::fail(int64_t line, const std::string& cause) const {
  throw InputError(fmt::format("{}{}: {}.", path_, line > 0 ? fmt::format(", line {}", line) : "", cause));
}

}  // namespace tacit::sources::table
