// What a ladder has worked out so far, in its run folder. A later launch climbs it again from the foot, and finds each
// result here, so it makes the same choices and repeats no work.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>

#include "engine/array.h"
#include "engine/communicator.h"

namespace tacit {

// All ranks make the same calls, and get the same answers. Only rank 0 touches the disk.
class Memos {
 public:
  Memos(std::filesystem::path folder, Communicator& world) : folder_(std::move(folder)), world_(world) {}

  const std::filesystem::path& folder() const { return folder_; }
  // Spent on the run: by this launch, and by earlier ones on what has been recalled.
  double seconds() const;

  // Whether there is one. It is then read into `arrays` on rank 0. A damaged one counts as none.
  bool recall(const std::string& name, NamedArrays& arrays);
  // `seconds` is what it took to make. Throws std::system_error.
  void keep(const std::string& name, NamedArrays arrays, double seconds) const;

  // What was kept, or else what `make` gives on rank 0. All ranks run `prepare` before that.
  NamedArrays remember(const std::string& name, const std::function<NamedArrays()>& make,
                       const std::function<void()>& prepare = {});
  // A number that hangs on the clock, as it first was.
  double decide(const std::string& name, double value);

 private:
  std::filesystem::path file_of(const std::string& name) const { return folder_ / (name + ".safetensors"); }

  std::filesystem::path folder_;
  Communicator& world_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double recalled_seconds_ = 0;
};

// Of a memo that was recalled or remembered.
double seconds_of(const NamedArrays& memo);

}  // namespace tacit
