// TensorBoard's event files.
#pragma once

#include <set>

#include "engine/array.h"
#include "io/output_file.h"

namespace tacit {

// The one writer of a folder's events: TensorBoard follows only the newest file in each folder. Steps must
// never go back. Failures throw std::system_error with the path.
class EventLog {
 public:
  // Creates the folder, drops its events after `step`, and starts a new file. A tag that a step has
  // already, be it from an earlier launch, is not logged again.
  EventLog(const std::filesystem::path& folder, int64_t step);

  void scalar(const std::string& tag, int64_t step, double value);
  // rgb: 8-bit [height, width, 3]
  void image(const std::string& tag, int64_t step, const Array& rgb);
  // Values that are not finite are left out.
  void histogram(const std::string& tag, int64_t step, std::span<const float> values);

  // Writes what has been logged since the last call.
  void flush();
  // Waits until what was written is on the disk. Any thread may call it.
  void sync() { file_.sync(); }

 private:
  std::filesystem::path cut_back(const std::filesystem::path& folder);
  void add(const std::string& tag, int64_t step, const std::string& value);

  int64_t step_;
  std::set<std::string> tags_;  // That `step_` has.
  OutputFile file_;
  std::string values_;  // Of `step_`, not yet written.
};

}  // namespace tacit
