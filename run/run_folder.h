// A run's folder, with its config.json, latest.safetensors and step-N.safetensors.
#pragma once

#include <functional>
#include <optional>

#include "io/output_file.h"
#include "run/checkpoint.h"
#include "run/observer.h"

namespace tacit {

inline std::filesystem::path latest_checkpoint_in(const std::filesystem::path& folder) {
  return folder / "latest.safetensors";
}

// The newest whole checkpoint in a run folder, if it has any. Damaged ones are reported and passed
// over; if all are damaged it throws InputError.
std::optional<Checkpoint> newest_checkpoint(const std::filesystem::path& folder, Observer& observer);

// From a run folder or a file. Throws InputError, which starts with `flag`.
Checkpoint load_checkpoint(const std::filesystem::path& path, const std::string& flag, Observer& observer);

// The steps that have a numbered checkpoint, newest first, and its file. That appears whole or not at all.
std::vector<int64_t> saved_steps(const std::filesystem::path& folder);
std::filesystem::path checkpoint_in(const std::filesystem::path& folder, int64_t step);

// Whether a live training has the folder. It lets go after its last checkpoint, or when it is killed.
bool is_training_in(const std::filesystem::path& folder);

// Throws InputError. `contents` is what the folder holds in place of this run, as in "a run on other images".
[[noreturn]] void refuse_logdir(const std::filesystem::path& folder, const std::string& contents);

// Which numbered checkpoints stay.
struct Retention {
  int64_t newest;
  double every_hours;  // Of the older ones. 0: none.
};

// The one writer of a run folder.
class RunFolder {
 public:
  // Locks the folder if it exists, and changes nothing in it. Throws InputError if it is in use.
  RunFolder(std::filesystem::path path, Retention retention);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path config() const { return path_ / "config.json"; }

  // As `newest_checkpoint`.
  std::optional<Checkpoint> find_checkpoint(Observer& observer);

  // `names` are those that a checkpoint gets beside its own and `latest`.
  using Names = std::vector<std::filesystem::path>;
  // Creates the folder and writes its config. If the checkpoint found was not `latest`, it becomes so.
  // `prepare` runs first, once the folder is this run's.
  void begin(const SettingValues& settings, const Names& names, const std::function<void()>& prepare);
  void save(Checkpoint checkpoint, const Names& names) const;

 private:
  void lock();
  void publish(const std::filesystem::path& file, const Names& names) const;
  void prune(int64_t step) const;

  std::filesystem::path path_, found_;
  Retention retention_;
  std::optional<OutputFile> lock_;
};

}  // namespace tacit
