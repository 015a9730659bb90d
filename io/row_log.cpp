#include "io/row_log.h"

#include <fcntl.h>

#include <charconv>
#include <fstream>

namespace tacit {

int64_t leading_number(const std::string& text) {
  int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

RowLog::RowLog(const std::filesystem::path& path, std::string header, int64_t step,
               const std::function<int64_t(const std::string&)>& step_of)
    : file_(path, O_WRONLY | O_CREAT | O_APPEND), header_(std::move(header)) {
  std::ifstream file(path, std::ios::binary);
  size_t kept = 0;
  for (std::string line; std::getline(file, line) && !file.eof(); kept += line.size() + 1) {
    if (kept == 0) {
      header_ = line.substr(0, line.find('\r'));
      continue;
    }
    if (line.find('\0') != std::string::npos) break;  // What a power cut leaves of rows that were not synced.
    const int64_t row_step = step_of(line);
    if (row_step > step) break;
    if (row_step == step) last_rows_.push_back(line);
  }
  std::filesystem::resize_file(path, kept);
  if (kept == 0) add(header_);
}

}  // namespace tacit
