// Reading files by position, which threads can do at once.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace tacit {

// Throws std::system_error.
class InputFile {
 public:
  explicit InputFile(const char* path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  int64_t size() const;
  // The part of `out` that was filled: all of it, unless the file ends first.
  std::span<uint8_t> read(int64_t offset, std::span<uint8_t> out) const;

 private:
  int descriptor_;
};

// At most `limit` bytes from the start of a file, unpacked if it is gzipped. Throws InputError.
std::string read_unpacked(const std::string& path, size_t limit = SIZE_MAX);

// Settings, such as a config; and lists, meshes and other bulk text.
constexpr size_t most_settings_bytes = 1 << 20, most_text_bytes = 1 << 30;
constexpr int deepest_nesting = 32;  // Of YAML and JSON.
// The whole of a text file, likewise. Throws InputError too if it is longer than `limit`.
std::string read_text_within(const std::string& path, size_t limit);

}  // namespace tacit
