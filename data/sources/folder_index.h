// The image files below a folder, to be found by the ends of their paths. Deeper levels are read on demand.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace tacit::sources::table {

class FolderIndex {
 public:
  struct File {
    std::string path;  // From the root.
    std::string key;   // Its path backwards, without the extension, so that paths which end alike are neighbours.
  };

  // `root` is empty or ends in a slash. So do `folders`, the parts of it to read. Unreadable folders hold nothing.
  FolderIndex(std::string root, std::vector<std::string> folders);

  const std::string& root() const { return root_; }
  // Reads one more level, and returns whether there was one. Earlier results then no longer hold.
  bool deepen();

  // The files whose paths end in `name`, which may lack its extension and a number's leading zeros. At most 64.
  std::vector<const File*> find(const std::string& name) const;

 private:
  void read_folder(const std::string& folder, std::vector<std::string>& subfolders);

  std::string root_;
  std::vector<std::string> next_level_;
  int levels_ = 0;
  std::set<std::pair<uint64_t, uint64_t>> seen_;  // Devices and inodes, as links may repeat a folder.
  std::vector<File> files_;                       // By key.
};

}  // namespace tacit::sources::table
