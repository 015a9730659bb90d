#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <random>
#include <utility>

#include "evaluate/store/row_store.h"
#include "io/environment.h"
#include "io/output_file.h"
#include "run/settings.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr int64_t default_limit_mib = 10240, most_segment_bytes = 32 << 20;
constexpr int64_t disk_reserve = 512 << 20;  // A cache must not take the last of a disk from a run's checkpoints.
constexpr std::string_view segment_suffix = ".tacit-rows";

fs::path store_in_environment() {
  if (std::string named = first_variable({"TACIT_STORE"}); !named.empty()) return named;
  const std::string home = first_variable({"HOME"});
  const std::string cache = first_variable({"XDG_CACHE_HOME"}, home.empty() ? "" : home + "/.cache");
  return cache.empty() ? fs::path() : fs::path(cache) / "tacit" / "features";
}

int64_t limit_in_environment() {
  Settings limit({{"mib", SettingSpec::Type::integer, SettingSpec::Role::launch}});
  limit.give("mib", first_variable({"TACIT_STORE_MIB"}, std::to_string(default_limit_mib)), "TACIT_STORE_MIB");
  return limit.integer("mib", 0) << 20;
}

// Nothing else in the folder is ever read or removed. A file that vanishes meanwhile is left out.
std::vector<StoreFolder::Segment> files_like(const fs::path& folder, const std::string& pattern) {
  std::vector<StoreFolder::Segment> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (fnmatch(pattern.c_str(), entry->path().filename().c_str(), 0) != 0) continue;
    std::error_code no_size, no_time;
    const auto bytes = static_cast<int64_t>(entry->file_size(no_size));
    const fs::file_time_type used = entry->last_write_time(no_time);
    if (!no_size && !no_time) files.push_back({entry->path(), bytes, used});
  }
  std::ranges::sort(files, {}, &StoreFolder::Segment::used);
  return files;
}

void discard(const fs::path& file) {
  std::error_code already_gone;
  fs::remove(file, already_gone);
}

}  // namespace

StoreFolder::StoreFolder(Observer& observer)
    : observer_(observer), path_(store_in_environment()), limit_(limit_in_environment()) {}

int64_t StoreFolder::segment_bytes() const { return std::min(most_segment_bytes, limit_ / 16); }

std::vector<StoreFolder::Segment> StoreFolder::segments(const std::string& kind) const {
  return files_like(path_, fmt::format("{}*{}", kind, segment_suffix));
}

void StoreFolder::mark_used(const fs::path& segment) {
  std::error_code read_only;
  fs::last_write_time(segment, fs::file_time_type::clock::now(), read_only);
}

bool StoreFolder::make_room(int64_t bytes) const {
  for (const Segment& draft : files_like(path_, fmt::format("*{}{}", segment_suffix, partial_suffix))) {
    if (draft.used < opened_ - std::chrono::minutes(10)) discard(draft.path);  // Its writer was killed.
  }
  const std::vector<Segment> all = segments();
  for (const Segment& segment : all) bytes += segment.bytes;
  for (const Segment& segment : all) {
    if (bytes <= limit_ || segment.used >= opened_) break;
    discard(segment.path);
    bytes -= segment.bytes;
  }
  return bytes <= limit_;
}

bool StoreFolder::add(const std::string& kind, std::span<const std::byte> contents,
                      const std::vector<Segment>& replaced) {
  const auto fail = [&](const std::string& why) {
    if (!std::exchange(has_warned_, true)) observer_.warn("some features will not be stored for next time, as " + why);
    return false;
  };
  try {
    std::error_code
        no_modes;  // Features tell much about private pictures, but not every file system can keep others out.
    if (fs::create_directories(path_)) fs::permissions(path_, fs::perms::owner_all, no_modes);
    int64_t growth = std::ssize(contents);
    for (const Segment& segment : replaced) growth -= segment.bytes;
    if (!make_room(growth)) {
      return fail(
          fmt::format("{} is at its limit of {} MiB. TACIT_STORE_MIB raises it.", path_.string(), limit_ >> 20));
    }
    if (fs::space(path_).available < contents.size() + disk_reserve) {
      return fail(fmt::format("the disk of {} is nearly full. TACIT_STORE names another folder.", path_.string()));
    }
    std::random_device random;
    const fs::path segment = path_ / fmt::format("{}-{:08x}{:08x}{}", kind, random(), random(), segment_suffix);
    AtomicFile file(segment);
    fs::permissions(fs::path(segment) += partial_suffix, fs::perms::owner_read | fs::perms::owner_write, no_modes);
    file.write(contents);
    file.commit();
    mark_used(segment);
  } catch (const std::system_error& error) {
    return fail(fmt::format("{} cannot be written: {}. TACIT_STORE names another folder.", path_.string(),
                            error.code().message()));
  }
  for (const Segment& segment : replaced) discard(segment.path);
  return true;
}

}  // namespace tacit
