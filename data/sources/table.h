// The header and rows of a table of images, as editors and spreadsheets save it.
//
// The file system settles what the text leaves open: the cells that name images show the separator, the column of
// paths, and the line on which the rows begin.
#pragma once

#include <functional>

#include "data/sources/cells.h"
#include "data/sources/table_images.h"

namespace tacit::sources::table {

struct Row {
  Cells cells;
  int64_t line = 0;
  size_t last_word_bytes = 0;  // Where spaces separate the columns, of a label that was several words.

  // Empty past the row's end.
  const std::string& operator[](size_t column) const;
};

class Table {
 public:
  // Where spaces separate the columns, `joins_words` lets a label be several words. Throws InputError.
  Table(const std::string& path, ImageFinder& finder, bool joins_words, Omissions& omissions);

  const std::string& path() const { return path_; }
  bool spaced() const { return format_.separator == ' '; }
  // Empty if there is none.
  const Cells& header() const { return header_; }
  // Those whose cells name images. There is at least one.
  const std::vector<size_t>& image_columns() const { return format_.image_columns; }

  // Without blank lines, comments and repeats of the header. Throws InputError for a row of another form.
  void for_each_row(const std::function<void(const Row&)>& visit) const;

  // "dx" in quotes, or without a header its number.
  std::string name_of(size_t column) const;
  [[noreturn]] void fail(int64_t line, const std::string& cause) const;

 private:
  struct Format {
    char separator = '\n';
    size_t leading_words = 0;  // Before a path, where spaces separate the columns.
    std::vector<size_t> image_columns;
  };

  void find_format();
  bool find_paths(const std::vector<Line>& lines);
  bool find_paths(const std::vector<Line>& lines, size_t leading_words);
  bool find_ids(const std::vector<Line>& lines, const FolderIndex& index);
  char separator_elsewhere() const;
  void find_header(Omissions& omissions);
  bool counts_the_rows(Line line, const Row& row) const;
  bool fit_header(const Cells& first);
  void find_wordy_column();

  bool next_cells(Line& line, Row& row) const;
  bool is_found(const std::string& cell) const;
  bool names_an_image(const Row& row) const;
  bool is_comment(const Line& line, const Cells& cells) const;
  void join_words(Row& row) const;

  std::string path_;
  TextFile text_;
  ImageFinder& finder_;
  const FolderIndex* index_ = nullptr;  // If the cells are not whole paths.
  Format format_;
  Cells header_, header_as_written_;
  Line before_rows_;
  size_t most_cells_ = SIZE_MAX;
  size_t wordy_column_ = SIZE_MAX, columns_after_words_ = 0;
};

}  // namespace tacit::sources::table
