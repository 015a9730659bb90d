// One repository's part of huggingface_hub's cache, which both programs read and write:
//
//   models--OWNER--REPO/blobs/ETAG               a file's contents
//                       snapshots/COMMIT/FILE    a link to those
//                       refs/REVISION            the commit that a branch or tag was last seen at
//                       .no_exist/COMMIT/FILE    marks a file that the commit lacks
//   .locks/models--OWNER--REPO/ETAG.lock         held by the process that downloads a blob
#pragma once

#include <functional>
#include <optional>

#include "io/output_file.h"
#include "run/hub_name.h"
#include "run/observer.h"
#include "weights/hub_options.h"

namespace tacit {

// A file as the hub describes it. All three texts are plain names, and so safe in a path.
struct HubFile {
  std::string name, commit, etag;
  std::optional<int64_t> size;

  // Whether the ETag is a checksum. The hub's are, and a mirror's may not be.
  bool has_checksum() const;
  // By its size and its checksum, as far as those are known.
  bool matches(const std::filesystem::path& file) const;
};

class HubCache {
 public:
  HubCache(const HubOptions& options, const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  bool has(const std::string& commit, const std::string& file) const;
  bool knows_absent(const std::string& commit, const std::string& file) const;
  // Empty if it has not seen the revision.
  std::string commit_of(const std::string& revision) const;

  // These two do nothing in a cache that cannot be written.
  void record_absent(const std::string& commit, const std::string& file) const;
  void record_commit(const std::string& revision, const std::string& commit) const;

  // Puts the file in its snapshot, whole and checked, or not at all. It calls `download` unless the contents are here
  // already, or another process brings them meanwhile. Throws InputError.
  void add(const HubFile& file, Observer& observer, const std::function<void(OutputFile&)>& download) const;

 private:
  void add_blob(const HubFile& file, const std::function<void(OutputFile&)>& download) const;
  void link(const HubFile& file) const;

  std::filesystem::path root_, folder_;
  bool symlinks_;
};

}  // namespace tacit
