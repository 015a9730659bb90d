// A folder of rows of bytes, each under a key, within a limit on its size. docs/features.md has the format.
//
// Rows go into segments: files that appear whole, by a rename, and never change. So it needs no lock, and a kill loses
// only the rows that were waiting. It is a cache: a row that is damaged or gone is not found, and is computed again.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "evaluate/store/key.h"
#include "run/observer.h"

namespace tacit {

class StoreFolder {
 public:
  // Where TACIT_STORE and TACIT_STORE_MIB say. Throws InputError.
  explicit StoreFolder(Observer& observer);

  bool is_on() const { return limit_ > 0 && !path_.empty(); }
  int64_t segment_bytes() const;

  struct Segment {
    std::filesystem::path path;
    int64_t bytes;
    std::filesystem::file_time_type used;
  };
  // Those whose names start so, the least recently used first.
  std::vector<Segment> segments(const std::string& kind = "") const;
  // It then stays while this command lasts.
  static void mark_used(const std::filesystem::path& segment);
  // Adds a segment in the place of those `replaced`. Where it cannot, it warns once and returns false.
  bool add(const std::string& kind, std::span<const std::byte> contents, const std::vector<Segment>& replaced = {});
  // Removes the least recently used segments until so many more bytes fit, and says whether they do.
  bool make_room(int64_t bytes) const;

 private:
  Observer& observer_;
  std::filesystem::path path_;
  int64_t limit_;
  std::filesystem::file_time_type opened_ = std::filesystem::file_time_type::clock::now();
  bool has_warned_ = false;
};

// The rows of one kind, which are all as long.
class RowStore {
 public:
  // The folder must outlive it.
  RowStore(StoreFolder& folder, StoreKey kind, int64_t row_bytes);

  bool empty() const { return folder_.segments(name_).empty(); }
  // Calls `take` for each of the keys that has a row, in no order.
  using TakeRow = std::function<void(int64_t place, std::span<const std::byte> row)>;
  void find(const std::vector<StoreKey>& keys, const TakeRow& take) const;

  // Rows wait until they fill a segment, or for some seconds, or until `save`.
  void add(StoreKey key, std::span<const std::byte> row);
  void save();

 private:
  struct Rows {
    void add(StoreKey key, std::span<const std::byte> row);
    std::vector<std::byte> segment() const;

    std::vector<StoreKey> keys;
    std::vector<std::byte> records;  // Each row, and then its checksum.
  };
  using Wants = std::function<bool(StoreKey key)>;
  using TakeKeyed = std::function<void(StoreKey key, std::span<const std::byte> row)>;

  void read(const std::filesystem::path& segment, const Wants& wants, const TakeKeyed& take) const;
  void merge_small_segments();

  StoreFolder& folder_;
  std::string name_;
  int64_t row_bytes_;
  Rows waiting_;
  std::chrono::steady_clock::time_point waiting_since_;
};

}  // namespace tacit
