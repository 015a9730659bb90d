#include "weights/hub_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <thread>

#include "engine/error.h"
#include "io/digest.h"
#include "io/input_file.h"
#include "io/text.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view incomplete_suffix = ".incomplete";

bool is_sha256(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == text.npos;
}

// A file under a name of its own until `commit`. Locks do not reach across the machines of every cluster, so two
// processes may write the same blob at once.
class CacheDraft {
 public:
  explicit CacheDraft(const fs::path& target)
      : target_(target),
        path_(fmt::format("{}.{:08x}{}", target.string(), std::random_device()(), incomplete_suffix)),
        file_(path_, O_WRONLY | O_CREAT | O_EXCL) {}
  CacheDraft(const CacheDraft&) = delete;
  CacheDraft& operator=(const CacheDraft&) = delete;
  ~CacheDraft() { unlink(path_.c_str()); }

  OutputFile& file() { return file_; }
  const fs::path& path() const { return path_; }
  void commit() {
    file_.sync();
    fs::rename(path_, target_);
  }

 private:
  fs::path target_, path_;
  OutputFile file_;
};

// flock(2), as huggingface_hub takes it. It ends with the process, however that dies.
class BlobLock {
 public:
  explicit BlobLock(const fs::path& path) : descriptor_(open(path.c_str(), flags, shared_mode)) {
    if (descriptor_ >= 0) fchmod(descriptor_, shared_mode);
  }
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;
  ~BlobLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  // False only while another holds it. It saves a second download, and the cache stays whole where it cannot be had.
  bool try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

 private:
  static constexpr int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
  static constexpr mode_t shared_mode = 0664;
  int descriptor_;
};

void wait_for(const BlobLock& lock, const std::string& file, Observer& observer) {
  constexpr int polls_before_saying = 20;
  WorkMeter meter(observer, "waiting", 1);  // It shows nothing, and lets the observer give up.
  for (int polls = 1; !lock.try_lock(); ++polls) {
    if (polls == polls_before_saying) observer.note("waiting for another process, which is downloading " + file);
    meter.advance(0);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

// Tried once, and no failure matters.
void write_cache_note(const fs::path& path, std::string_view text) try {
  fs::create_directories(path.parent_path());
  CacheDraft draft(path);
  draft.file().write(text);
  draft.commit();
} catch (const std::system_error&) {
  return;
}

// Those of processes that were killed.
void remove_drafts_of(const fs::path& blob) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(blob.parent_path(), ignored)) {
    const std::string& path = entry.path().native();
    if (path.starts_with(blob.native() + '.') && path.ends_with(incomplete_suffix)) fs::remove(path, ignored);
  }
}

}  // namespace

bool HubFile::has_checksum() const { return is_sha256(etag) || is_commit(etag); }

// The hub gives a large file's SHA-256, and git's name for a small one. Some mirrors give a plain SHA-1.
bool HubFile::matches(const fs::path& file) const {
  std::error_code absent;
  const auto bytes = static_cast<int64_t>(fs::file_size(file, absent));
  if (absent || bytes != size.value_or(bytes)) return false;
  if (is_sha256(etag)) return etag == sha256_of_file(file);
  return !has_checksum() || etag == git_sha1_of_file(file) || etag == sha1_of_file(file);
}

HubCache::HubCache(const HubOptions& options, const std::string& repository)
    : root_(options.cache),
      folder_(root_ / fmt::format("models--{}--{}", sources::top_folder(repository), sources::file_name(repository))),
      symlinks_(options.symlinks) {}

bool HubCache::has(const std::string& commit, const std::string& file) const {
  std::error_code absent;
  return fs::is_regular_file(snapshot(commit) / file, absent);
}

bool HubCache::knows_absent(const std::string& commit, const std::string& file) const {
  std::error_code absent;
  return fs::exists(folder_ / ".no_exist" / commit / file, absent);
}

std::string HubCache::commit_of(const std::string& revision) const try {
  if (is_commit(revision)) return revision;
  const std::string commit(sources::trim(read_unpacked(folder_ / "refs" / revision, 64)));
  return is_commit(commit) ? commit : "";
} catch (const InputError&) {
  return "";
}

void HubCache::record_absent(const std::string& commit, const std::string& file) const {
  write_cache_note(folder_ / ".no_exist" / commit / file, "");
}

void HubCache::record_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_cache_note(folder_ / "refs" / revision, commit);
}

void HubCache::add(const HubFile& file, Observer& observer, const std::function<void(OutputFile&)>& download) const
    try {
  const fs::path locks = root_ / ".locks" / folder_.filename(), tag = root_ / "CACHEDIR.TAG";
  for (const fs::path& folder : {folder_ / "blobs", snapshot(file.commit)}) fs::create_directories(folder);
  std::error_code ignored;
  fs::create_directories(locks, ignored);
  // Backup programs pass over a folder with this tag.
  if (!fs::exists(tag, ignored)) write_cache_note(tag, "Signature: 8a477f597d28d172789f06886806bc55\n");

  const BlobLock lock(locks / (file.etag + ".lock"));
  wait_for(lock, file.name, observer);
  if (has(file.commit, file.name)) return;
  add_blob(file, download);
  link(file);
} catch (const std::system_error& error) {
  const int code = error.code().value();
  const bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  throw InputError(fmt::format("the cache {} {}: {}. {}, or set HF_HUB_CACHE to another folder.", root_.string(),
                               full ? "has no room for " + file.name : "cannot be written", error.code().message(),
                               full ? "Make room" : "Check its permissions"));
}

void HubCache::add_blob(const HubFile& file, const std::function<void(OutputFile&)>& download) const {
  const fs::path blob = folder_ / "blobs" / file.etag;
  if (file.matches(blob)) return;
  CacheDraft draft(blob);
  download(draft.file());
  if (file.matches(draft.path())) {
    draft.commit();
  } else if (!file.matches(blob)) {  // A process that finished first may have removed this draft.
    throw InputError(
        fmt::format("{} arrived damaged: it is not the file whose checksum the server gave. Try again, and if that "
                    "fails too, check any proxy and HF_ENDPOINT.",
                    file.name));
  }
  remove_drafts_of(blob);
}

// Where there are no symbolic links, the snapshot holds the contents themselves.
void HubCache::link(const HubFile& file) const {
  const fs::path pointer = snapshot(file.commit) / file.name;
  std::error_code failed;
  fs::remove(pointer, failed);  // A link to a blob that was deleted.
  if (symlinks_) fs::create_symlink(fs::path("../../blobs") / file.etag, pointer, failed);
  if (!has(file.commit, file.name)) fs::rename(folder_ / "blobs" / file.etag, pointer);
}

}  // namespace tacit
