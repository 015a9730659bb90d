// Zip archives, which PyTorch's files and NumPy's .npz are.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tacit {

// Throws InputError.
class ZipFile {
 public:
  explicit ZipFile(const std::filesystem::path& path);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const { return entries_.contains(name); }
  // Checks its size and checksum. All reads together may unpack to a hundred times the archive's size, and 256 MiB.
  std::string read(const std::string& name);

 private:
  struct Entry {
    uint64_t directory_offset, number, size, checksum;
  };

  std::string path_;
  std::unique_ptr<void, int (*)(void*)> archive_;
  std::vector<std::string> names_;
  std::map<std::string, Entry> entries_;
  uint64_t archive_bytes_ = 0, allowance_ = 0;
};

// Deflates each entry, which is under 4 GiB. Equal entries give equal files. Throws std::system_error.
void write_zip(const std::filesystem::path& path, const std::map<std::string, std::string>& entries);

}  // namespace tacit
