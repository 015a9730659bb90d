// Writing that a crash or a full disk cannot leave half done.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace tacit {

// An open file. Failures throw std::system_error with the path.
class OutputFile {
 public:
  // `flags` are those of open(2). A draft gives the `name` that the user knows it by, for those failures.
  OutputFile(const std::filesystem::path& path, int flags, const std::filesystem::path& name = {});
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  // The next `write` then goes to the start.
  void rewind();
  void truncate();
  void sync();
  // Its mode, and its owner and group as far as this process may. Nothing changes if there is no such file.
  void take_permissions_of(const std::filesystem::path& other);
  bool is_at(const std::filesystem::path& path) const;
  // False if another process holds the lock. It is released when the file closes, or the process dies.
  bool try_lock();
  // Whether another holds it. Asking never gets in the way of `try_lock`.
  bool locked() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

// A file that appears whole, on `commit`, or not at all. It is for a folder that has one writer, as a run's does.
class AtomicFile : public OutputFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  void commit();

 private:
  std::filesystem::path target_;
};

// Atomically makes `link` another name for `file`, or a copy where the file system has no hard links.
void replace_with_link(const std::filesystem::path& file, const std::filesystem::path& link);

// The numbers N for which the folder has a file called `name_of(N)`, the highest first. N is its first digits.
std::vector<int64_t> numbered_files(const std::filesystem::path& folder, std::string (*name_of)(int64_t));

// What an unfinished file's name ends in.
inline constexpr std::string_view partial_suffix = ".partial";

}  // namespace tacit
