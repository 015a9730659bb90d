// Zip archives: of images, and those that PyTorch's files and NumPy's .npz are.
#pragma once

#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "io/input_file.h"

namespace tacit {

// Where an entry lies in its archive, and how it is packed.
struct ZipExtent {
  int64_t header_offset = 0, packed_size = 0, size = 0;
  uint32_t checksum = 0;
  uint16_t method = 0;
  bool encrypted = false;

  // Why it cannot be unpacked, as in "is encrypted". Empty if it can be.
  std::string obstacle() const;
};

struct ZipEntry {
  std::string name;  // In UTF-8, with forward slashes.
  ZipExtent extent;
  bool is_link = false;
};

// In the archive's order. Their extents together fit in the file. Throws InputError, and std::system_error.
std::vector<ZipEntry> read_zip_directory(const std::string& path, const InputFile& file);

// The message completes "the entry ...".
class BadZipEntry : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Fills `out` with the start of an entry, and checks the checksum if that is all of it. Threads may call this at once.
// Throws BadZipEntry, and std::system_error.
void unzip(const InputFile& file, const ZipExtent& extent, std::span<uint8_t> out);

// Throws InputError.
class ZipFile {
 public:
  explicit ZipFile(const std::filesystem::path& path);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const { return extents_.contains(name); }
  // Checks its size and checksum. All reads together may unpack to a hundred times the archive's size, and 256 MiB.
  std::string read(const std::string& name);

 private:
  std::string path_;
  InputFile file_;
  std::vector<std::string> names_;
  std::map<std::string, ZipExtent> extents_;
  int64_t allowance_;
};

// Deflates each entry, which is under 4 GiB. Equal entries give equal files. Throws std::system_error.
void write_zip(const std::filesystem::path& path, const std::map<std::string, std::string>& entries);

}  // namespace tacit
