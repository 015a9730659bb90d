// A text file with a header and rows in the order of their steps, which a resumed run takes up where its
// checkpoint stands.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/output_file.h"

namespace tacit {

// The number that `text` starts with, or -1.
int64_t leading_number(const std::string& text);

class RowLog {
 public:
  // Drops the rows after `step`, and any that a crash left unfinished. A file that has a header keeps its own.
  RowLog(const std::filesystem::path& path, std::string header, int64_t step,
         const std::function<int64_t(const std::string& row)>& step_of = leading_number);

  const std::string& header() const { return header_; }
  // Those that the file had for `step` itself.
  const std::vector<std::string>& last_rows() const { return last_rows_; }

  void add(const std::string& row) { file_.write(row + '\n'); }
  // Any thread may call it.
  void sync() { file_.sync(); }

 private:
  OutputFile file_;
  std::string header_;
  std::vector<std::string> last_rows_;
};

}  // namespace tacit
