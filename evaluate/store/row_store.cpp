#include "evaluate/store/row_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "io/input_file.h"

namespace tacit {
namespace {

constexpr std::chrono::seconds longest_wait{5};  // The most work that a kill can lose.
constexpr size_t most_small_segments = 8;
constexpr int64_t key_bytes = sizeof(StoreKey), checksum_bytes = sizeof(uint64_t), bytes_per_read = 1 << 18;

struct KeyHash {
  size_t operator()(StoreKey key) const noexcept { return key.low; }
};

// It covers the key too, so a row is never taken for another's.
uint64_t checksum_of(StoreKey key, std::span<const std::byte> row) { return key.then(row).low; }

template <class T>
bool read_fully(const InputFile& file, int64_t offset, std::span<T> out) {
  return file.read(offset, {reinterpret_cast<uint8_t*>(out.data()), out.size_bytes()}).size() == out.size_bytes();
}

}  // namespace

void RowStore::Rows::add(StoreKey key, std::span<const std::byte> row) {
  const uint64_t checksum = checksum_of(key, row);
  keys.push_back(key);
  for (const std::span<const std::byte> part : {row, std::as_bytes(std::span(&checksum, 1))}) {
    records.insert(records.end(), part.begin(), part.end());
  }
}

std::vector<std::byte> RowStore::Rows::segment() const {
  const std::span first = std::as_bytes(std::span(keys));
  std::vector<std::byte> bytes(first.size() + records.size());
  std::ranges::copy(records, std::ranges::copy(first, bytes.begin()).out);
  return bytes;
}

RowStore::RowStore(StoreFolder& folder, StoreKey kind, int64_t row_bytes)
    : folder_(folder), name_(fmt::format("{:016x}{:016x}", kind.high, kind.low)), row_bytes_(row_bytes) {}

void RowStore::read(const std::filesystem::path& segment, const Wants& wants, const TakeKeyed& take) const try {
  const InputFile file(segment.c_str());
  const int64_t record_bytes = row_bytes_ + checksum_bytes, count = file.size() / (key_bytes + record_bytes);
  std::vector<StoreKey> keys(count);
  if (!read_fully(file, 0, std::span(keys))) return;
  const int64_t run = 1 + bytes_per_read / record_bytes;
  std::vector<std::byte> records;
  for (int64_t first = 0; first < count; ++first) {
    if (!wants(keys[first])) continue;
    int64_t end = first + 1;
    while (end < std::min(count, first + run) && wants(keys[end])) ++end;
    records.resize((end - first) * record_bytes);
    if (!read_fully(file, count * key_bytes + first * record_bytes, std::span(records))) return;
    for (int64_t i = first; i < end; ++i) {
      const std::span row = std::span(records).subspan((i - first) * record_bytes, row_bytes_);
      const uint64_t checksum = checksum_of(keys[i], row);
      if (std::memcmp(row.data() + row_bytes_, &checksum, checksum_bytes) == 0) take(keys[i], row);
    }
    first = end - 1;
  }
} catch (const std::system_error&) {
  return;  // Another command has merged it or made room, or it cannot be read.
}

void RowStore::find(const std::vector<StoreKey>& keys, const TakeRow& take) const {
  std::unordered_multimap<StoreKey, int64_t, KeyHash> wanted(keys.size());
  for (int64_t place = 0; place < std::ssize(keys); ++place) {
    if (keys[place]) wanted.emplace(keys[place], place);
  }
  for (std::vector segments = folder_.segments(name_); !segments.empty() && !wanted.empty(); segments.pop_back()) {
    const size_t before = wanted.size();
    read(
        segments.back().path, [&](StoreKey key) { return wanted.contains(key); },
        [&](StoreKey key, std::span<const std::byte> row) {
          const auto [first, end] = wanted.equal_range(key);
          std::for_each(first, end, [&](const auto& entry) { take(entry.second, row); });
          wanted.erase(first, end);
        });
    if (wanted.size() < before) StoreFolder::mark_used(segments.back().path);
  }
}

void RowStore::add(StoreKey key, std::span<const std::byte> row) {
  const auto now = std::chrono::steady_clock::now();
  if (waiting_.keys.empty()) waiting_since_ = now;
  waiting_.add(key, row);
  const int64_t bytes = std::ssize(waiting_.keys) * key_bytes + std::ssize(waiting_.records);
  if (bytes >= folder_.segment_bytes() || now - waiting_since_ >= longest_wait) save();
}

void RowStore::save() {
  if (!waiting_.keys.empty() && folder_.add(name_, waiting_.segment())) merge_small_segments();
  waiting_ = {};
}

// A slow network saves every few seconds for hours. The smallest are merged, so a row is rewritten only a few times.
void RowStore::merge_small_segments() {
  std::vector small = folder_.segments(name_);
  std::erase_if(small,
                [&](const StoreFolder::Segment& segment) { return segment.bytes > folder_.segment_bytes() / 4; });
  if (small.size() <= 2 * most_small_segments) return;
  std::ranges::sort(small, {}, &StoreFolder::Segment::bytes);
  small.resize(most_small_segments);
  Rows merged;
  std::unordered_set<StoreKey, KeyHash> seen;
  for (const StoreFolder::Segment& segment : small) {
    read(
        segment.path, [](StoreKey /*key*/) { return true; },
        [&](StoreKey key, std::span<const std::byte> row) {
          if (seen.insert(key).second) merged.add(key, row);
        });
  }
  folder_.add(name_, merged.segment(), small);
}

}  // namespace tacit
