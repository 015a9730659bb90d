#include "io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

namespace tacit {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
}

// A leftover may be a hard link to a finished file, so it is removed and never truncated.
fs::path fresh_partial(fs::path path) {
  std::error_code ignored;
  fs::remove(path += partial_suffix, ignored);
  return path;
}

void move_into_place(const fs::path& path) {
  fs::rename(fs::path(path) += partial_suffix, path);
  OutputFile(fs::absolute(path).parent_path(), O_RDONLY).sync();
}

}  // namespace

OutputFile::OutputFile(const fs::path& path, int flags, const fs::path& name)
    : path_(name.empty() ? path : name), descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail(path_);
}

OutputFile::~OutputFile() { close(descriptor_); }

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(path_);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void OutputFile::rewind() {
  if (lseek(descriptor_, 0, SEEK_SET) != 0) fail(path_);
}

void OutputFile::truncate() {
  if (ftruncate(descriptor_, 0) != 0) fail(path_);
}

// Some file systems have no permissions, and only root may give a file away.
void OutputFile::take_permissions_of(const fs::path& other) {
  struct stat status {};
  if (stat(other.c_str(), &status) != 0) return;
  [[maybe_unused]] const bool owned =
      fchown(descriptor_, status.st_uid, status.st_gid) == 0 || fchown(descriptor_, -1, status.st_gid) == 0;
  fchmod(descriptor_, status.st_mode & 0777);
}

bool OutputFile::is_at(const fs::path& path) const {
  struct stat mine {
  }, there{};
  return fstat(descriptor_, &mine) == 0 && stat(path.c_str(), &there) == 0 && mine.st_dev == there.st_dev &&
         mine.st_ino == there.st_ino;
}

void OutputFile::sync() {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail(path_);  // EINVAL: this kind of file cannot be synced.
}

// Some network file systems have no locks; that is no reason to refuse a run.
bool OutputFile::try_lock() {
  struct flock whole_file {
    .l_type = F_WRLCK
  };
  return fcntl(descriptor_, F_OFD_SETLK, &whole_file) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool OutputFile::locked() const {
  struct flock whole_file {
    .l_type = F_RDLCK
  };
  return fcntl(descriptor_, F_OFD_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
}

AtomicFile::AtomicFile(const fs::path& path)
    : OutputFile(fresh_partial(path), O_WRONLY | O_CREAT | O_EXCL), target_(path) {
  take_permissions_of(path);
}

AtomicFile::~AtomicFile() { fresh_partial(target_); }

void AtomicFile::commit() {
  sync();
  move_into_place(target_);
}

void replace_with_link(const fs::path& file, const fs::path& link) {
  const fs::path partial = fresh_partial(link);
  std::error_code no_link;
  fs::create_hard_link(file, partial, no_link);
  try {
    if (no_link) {
      fs::copy_file(file, partial);
      OutputFile(partial, O_RDONLY).sync();
    }
    move_into_place(link);
  } catch (const std::system_error&) {
    fresh_partial(link);
    throw;
  }
  fresh_partial(link);  // Renaming one name of a file to another does nothing.
}

std::vector<int64_t> numbered_files(const fs::path& folder, std::string (*name_of)(int64_t)) {
  std::vector<int64_t> numbers;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    const size_t digits = std::min(name.find_first_of("0123456789"), name.size());
    int64_t number = 0;
    std::from_chars(name.data() + digits, name.data() + name.size(), number);
    if (name == name_of(number)) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

}  // namespace tacit
