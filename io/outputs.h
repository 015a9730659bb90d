// The files that a command writes for its user. Every command writes them through this.
#pragma once

#include <deque>
#include <functional>

#include "io/output_file.h"

namespace tacit {

struct Output {
  std::filesystem::path path;
  // Whether the ordinary file that is there already is an earlier output of this kind. Only then is it replaced.
  std::function<bool(const std::filesystem::path&)> is_ours;
};

// A claim on a set of files that belong together, made before the work. They appear on `commit`, or not at all.
class Outputs {
 public:
  // Throws InputError, which names `flag`, if one is someone else's, is among the command's `inputs`,
  // cannot be written, or is claimed by another process. A symbolic link is followed.
  Outputs(const std::string& flag, const std::vector<Output>& outputs,
          const std::vector<std::filesystem::path>& inputs = {});

  // Writing and committing throw std::system_error, which names the output.
  OutputFile& operator[](size_t index) { return drafts_.at(index).file; }
  // Each replaces what was there, and takes its permissions. The first file is absent while the others are replaced,
  // so a kill never leaves old and new ones side by side. The others must thus be recognisable without it.
  void commit();

 private:
  struct Draft {
    Draft(std::filesystem::path target, std::filesystem::path path);
    ~Draft();

    std::filesystem::path target, path;
    OutputFile file;
    bool owned = false;  // Whether this process holds the lock, and the file is still at `path`.
  };

  void claim(const std::string& flag, const Output& output, const std::vector<std::filesystem::path>& inputs);

  std::deque<Draft> drafts_;
};

// Makes it if need be, and returns it. Throws InputError, which names `flag`.
std::filesystem::path make_output_folder(const std::string& flag, const std::filesystem::path& folder);

// For `Output::is_ours`.
std::function<bool(const std::filesystem::path&)> file_starts_with(std::string text);

}  // namespace tacit
