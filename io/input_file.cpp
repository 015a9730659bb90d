#include "io/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <filesystem>
#include <memory>
#include <system_error>

#include "engine/error.h"

namespace tacit {
namespace {

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

}  // namespace

// O_NONBLOCK keeps a named pipe from hanging the caller, and does nothing to an ordinary file.
InputFile::InputFile(const char* path) : descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw_errno();
}

InputFile::~InputFile() { close(descriptor_); }

int64_t InputFile::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) throw_errno();
  return status.st_size;
}

std::span<uint8_t> InputFile::read(int64_t offset, std::span<uint8_t> out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = pread(descriptor_, out.data() + done, out.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_errno();
    if (count > 0) done += count;
  }
  return out.first(done);
}

std::string read_unpacked(const std::string& path, size_t limit) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw InputError(fmt::format("cannot read {}: {}", path, std::generic_category().message(errno)));
  constexpr size_t longest_piece = 1 << 20;
  std::string bytes;
  std::error_code unknown;  // Room for the whole file saves copying it at each doubling.
  if (const size_t size = std::filesystem::file_size(path, unknown); !unknown) {
    bytes.reserve(std::min(size + longest_piece, limit));
  }
  for (int count = 1; count > 0 && bytes.size() < limit;) {
    const size_t done = bytes.size(), piece = std::min(limit - done, longest_piece);
    bytes.resize(done + piece);
    count = gzread(file.get(), bytes.data() + done, piece);
    bytes.resize(done + std::max(count, 0));
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK) throw InputError(fmt::format("{} is truncated or damaged. Copy or download it again.", path));
  return bytes;
}

std::string read_text_within(const std::string& path, size_t limit) {
  std::error_code unknown;  // A pipe has no size, and a gzipped file's says little.
  if (const size_t size = std::filesystem::file_size(path, unknown); unknown || size <= limit) {
    std::string text = read_unpacked(path, limit + 1);
    if (text.size() <= limit) return text;
  }
  throw InputError(
      fmt::format("{} is larger than {} MiB, the limit for such a file. Check the path.", path, limit >> 20));
}

}  // namespace tacit
