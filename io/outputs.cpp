#include "io/outputs.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "engine/error.h"
#include "io/text.h"

namespace tacit {

namespace fs = std::filesystem;

// It is opened as it is, since another process may be writing it. One that was killed has left it without a lock.
Outputs::Draft::Draft(fs::path target, fs::path path)
    : target(std::move(target)),
      path(std::move(path)),
      file(this->path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, this->target) {}

Outputs::Draft::~Draft() {
  if (std::error_code ignored; owned) fs::remove(path, ignored);
}

Outputs::Outputs(const std::string& flag, const std::vector<Output>& outputs, const std::vector<fs::path>& inputs) {
  for (const Output& output : outputs) claim(flag, output, inputs);
}

void Outputs::claim(const std::string& flag, const Output& output, const std::vector<fs::path>& inputs) {
  const auto refuse = [&](const std::string& why) {
    throw InputError(fmt::format("{} {}. Choose another {}.", output.path.string(), why, flag));
  };
  try {
    if (fs::exists(output.path) && !fs::is_regular_file(output.path)) refuse("exists, and is not an ordinary file");
    const fs::path target = fs::weakly_canonical(fs::absolute(output.path));
    Draft& draft = drafts_.emplace_back(target, fs::path(target) += sources::draft_suffix);
    draft.owned = draft.file.try_lock() && draft.file.is_at(draft.path);
    if (!draft.owned) refuse("is being written by another command");
    draft.file.truncate();
    if (!fs::exists(target)) return;
    const auto is_target = [&](const fs::path& other) {
      std::error_code absent;
      return fs::equivalent(other, target, absent);
    };
    if (std::ranges::any_of(inputs, is_target)) refuse("is an input of this command");
    if (!output.is_ours(output.path)) refuse("exists, and this command did not write it");
    draft.file.take_permissions_of(target);
  } catch (const std::system_error& error) {
    refuse("cannot be written: " + error.code().message());
  }
}

void Outputs::commit() {
  for (Draft& draft : drafts_) draft.file.sync();
  const auto settle_folder = [](const Draft& draft) { OutputFile(draft.target.parent_path(), O_RDONLY).sync(); };
  if (drafts_.size() > 1 && fs::remove(drafts_.front().target)) settle_folder(drafts_.front());
  for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
    fs::rename(draft->path, draft->target);
    draft->owned = false;
    settle_folder(*draft);
  }
}

fs::path make_output_folder(const std::string& flag, const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return folder;
  throw InputError(
      fmt::format("{} cannot be made a folder: {}. Choose another {}.", folder.string(), error.message(), flag));
}

std::function<bool(const fs::path&)> file_starts_with(std::string text) {
  return [text = std::move(text)](const fs::path& path) {
    std::string start(text.size(), '\0');
    return std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)) && start == text;
  };
}

}  // namespace tacit
