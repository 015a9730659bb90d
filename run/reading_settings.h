// Which settings go with a run's data, wherever another command opens that data again.
#pragma once

#include <string>
#include <vector>

namespace tacit {

// Those of `data_settings` that say how its tables and folders are read.
inline std::vector<std::string> reading_settings() {
  return {"path-column", "label-column", "split-column", "image-folder", "subfolders"};
}

}  // namespace tacit
