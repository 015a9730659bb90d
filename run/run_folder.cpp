#include "run/run_folder.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "run/config_file.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

std::string checkpoint_name(int64_t step) { return fmt::format("step-{:08}.safetensors", step); }

// It is never written to, so its time is that of the run's start.
fs::path lock_in(const fs::path& folder) { return folder / ".lock"; }

std::optional<Checkpoint> read_newest(const fs::path& folder, Observer& observer, fs::path& found) {
  std::vector<fs::path> candidates;
  if (std::error_code absent; fs::exists(latest_checkpoint_in(folder), absent))
    candidates.push_back(latest_checkpoint_in(folder));
  for (const int64_t step : saved_steps(folder)) candidates.push_back(checkpoint_in(folder, step));

  std::vector<std::string> faults;
  for (const fs::path& path : candidates) {
    try {
      Checkpoint checkpoint = Checkpoint::unpack(read_safetensors(path), path);
      for (const std::string& fault : faults) observer.warn(fmt::format("{} Using {} instead.", fault, path.string()));
      found = path;
      return checkpoint;
    } catch (const NewerFormat&) {
      throw;
    } catch (const InputError& error) {
      faults.emplace_back(error.what());
    }
  }
  if (faults.empty()) return std::nullopt;
  throw InputError(faults[0] + " The folder has no whole checkpoint to fall back on; use another one.");
}

}  // namespace

std::vector<int64_t> saved_steps(const fs::path& folder) { return numbered_files(folder, checkpoint_name); }

fs::path checkpoint_in(const fs::path& folder, int64_t step) { return folder / checkpoint_name(step); }

bool is_training_in(const fs::path& folder) try {
  return OutputFile(lock_in(folder), O_RDONLY).locked();
} catch (const std::system_error&) {
  return false;
}

std::optional<Checkpoint> newest_checkpoint(const fs::path& folder, Observer& observer) {
  fs::path found;
  return read_newest(folder, observer, found);
}

Checkpoint load_checkpoint(const fs::path& path, const std::string& flag, Observer& observer) try {
  if (std::error_code absent; !fs::is_directory(path, absent)) return Checkpoint::unpack(read_safetensors(path), path);
  if (std::optional<Checkpoint> checkpoint = newest_checkpoint(path, observer)) return std::move(*checkpoint);
  throw InputError(fmt::format("{} holds no checkpoint. Name a run folder or a .safetensors file.", path.string()));
} catch (const InputError& error) {
  throw InputError(flag + ": " + error.what());
}

void refuse_logdir(const fs::path& folder, const std::string& contents) {
  throw InputError(
      fmt::format("--logdir {} holds {}. Repeat that run's command to resume it, or choose another folder.",
                  folder.string(), contents));
}

RunFolder::RunFolder(fs::path path, Retention retention) : path_(std::move(path)), retention_(retention) {
  if (std::error_code absent; fs::exists(path_, absent)) lock();
}

void RunFolder::lock() {
  try {
    fs::create_directories(path_);
    lock_.emplace(lock_in(path_), O_RDWR | O_CREAT);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("--logdir {} cannot be written: {}. Choose another folder.", path_.string(),
                                 error.code().message()));
  }
  if (!lock_->try_lock()) {
    throw InputError(fmt::format("--logdir {} is in use by another training. Stop that one, or choose another folder.",
                                 path_.string()));
  }
}

std::optional<Checkpoint> RunFolder::find_checkpoint(Observer& observer) {
  return read_newest(path_, observer, found_);
}

void RunFolder::begin(const SettingValues& settings, const Names& names, const std::function<void()>& prepare) {
  if (!lock_) {
    lock();
    if (fs::exists(config())) {
      throw InputError(fmt::format("--logdir {} was just taken by another training. Choose another.", path_.string()));
    }
  }
  for (const auto& entry : fs::directory_iterator(path_)) {  // Left by a run that was killed while it saved.
    if (entry.path().string().ends_with(fmt::format(".safetensors{}", partial_suffix))) fs::remove(entry.path());
  }
  prepare();
  write_config_file(config(), settings);
  if (!found_.empty() && found_ != latest_checkpoint_in(path_)) publish(found_, names);
}

void RunFolder::save(Checkpoint checkpoint, const Names& names) const {
  const int64_t step = checkpoint.step;
  write_safetensors(checkpoint_in(path_, step), std::move(checkpoint).pack());
  publish(checkpoint_in(path_, step), names);
  prune(step);
}

// `latest` comes last: after a crash before it, the step is taken and saved again.
void RunFolder::publish(const fs::path& file, const Names& names) const {
  for (const fs::path& name : names) replace_with_link(file, path_ / name);
  replace_with_link(file, latest_checkpoint_in(path_));
}

// A checkpoint that is kept for good is made read-only, as that outlasts a copy of the folder and its time does not.
void RunFolder::prune(int64_t step) const {
  constexpr fs::perms writable = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  std::vector<int64_t> older = saved_steps(path_);
  std::erase_if(older, [&](int64_t other) { return other >= step; });
  std::error_code gone;  // Users may delete any of them at any time.
  fs::file_time_type last_kept = fs::last_write_time(lock_in(path_), gone);
  if (gone) last_kept = fs::file_time_type::clock::now();
  for (; std::ssize(older) >= retention_.newest; older.pop_back()) {
    const fs::path file = checkpoint_in(path_, older.back());
    const fs::file_time_type written = fs::last_write_time(file, gone);
    if (gone) continue;
    const double hours = std::chrono::duration<double, std::ratio<3600>>(written - last_kept).count();
    if ((fs::status(file, gone).permissions() & writable) == fs::perms::none ||
        (retention_.every_hours > 0 && hours >= retention_.every_hours)) {
      fs::permissions(file, writable, fs::perm_options::remove, gone);
      last_kept = written;
    } else {
      fs::remove(file);
    }
  }
}

}  // namespace tacit
