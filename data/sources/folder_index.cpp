#include "data/sources/folder_index.h"

#include <sys/stat.h>

#include <filesystem>
#include <utility>

#include "data/sources/cells.h"
#include "data/sources/names.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit::sources::table {
namespace {

std::string_view without_image_extension(std::string_view path) {
  return has_image_extension(path) ? without_extension(path) : path;
}

// "train/007.jpg" gives "7/niart/". Spreadsheets and pandas drop a number's leading zeros.
std::string backward_key(std::string_view path) {
  path = without_image_extension(path);
  std::string_view name = file_name(path);
  const std::string_view folder = folder_part(path);
  if (is_digits(name)) name.remove_prefix(std::min(name.find_first_not_of('0'), name.size() - 1));
  std::string key = composed("/" + std::string(folder).append(name));
  std::ranges::reverse(key);
  return key;
}

}  // namespace

FolderIndex::FolderIndex(std::string root, std::vector<std::string> folders)
    : root_(std::move(root)), next_level_(std::move(folders)) {
  constexpr int usual_levels = 4;  // As in imgs/train/class/.
  for (int level = 0; level < usual_levels; ++level) deepen();
}

bool FolderIndex::deepen() {
  constexpr int most_levels = 7;
  constexpr size_t most_folders = 200000;  // In a level. The table may lie in a home folder.
  if (next_level_.empty() || levels_ == most_levels || next_level_.size() > most_folders) return false;
  ++levels_;
  std::ranges::sort(next_level_);
  for (const std::string& folder : std::exchange(next_level_, {})) read_folder(folder, next_level_);
  std::ranges::sort(files_, {}, [](const File& file) { return std::tie(file.key, file.path); });
  return true;
}

void FolderIndex::read_folder(const std::string& folder, std::vector<std::string>& subfolders) {
  const std::string path = root_ + folder + ".";
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !seen_.emplace(status.st_dev, status.st_ino).second) return;
  std::error_code error, of_one;
  for (std::filesystem::directory_iterator item(path, error), end; !error && item != end; item.increment(error)) {
    const std::string name = item->path().filename();
    if (is_stray(name)) continue;
    if (item->is_directory(of_one)) {
      subfolders.push_back(folder + name + '/');
    } else if (has_image_extension(name)) {
      files_.push_back({folder + name, backward_key(folder + name)});
    }
  }
}

std::vector<const FolderIndex::File*> FolderIndex::find(const std::string& name) const {
  constexpr size_t most_files = 64;
  std::string path = plain_number(name);
  std::ranges::replace(path, '\\', '/');
  path.erase(0, path.starts_with("./") ? 2 : path.find_first_not_of('/'));
  if (path.empty()) return {};
  const std::string key = backward_key(path), extension = lowercase(path.substr(without_image_extension(path).size()));
  const std::string_view stem = file_name(without_image_extension(path));

  std::vector<const File*> exact, padded;
  auto file = std::ranges::lower_bound(files_, key, {}, &File::key);
  for (; file != files_.end() && file->key.starts_with(key) && exact.size() < most_files; ++file) {
    if (!lowercase(file->path).ends_with(extension)) continue;
    const size_t digits = file_name(without_image_extension(file->path)).size();
    if (!is_digits(stem) || digits == stem.size()) {
      exact.push_back(&*file);
    } else if (digits > stem.size() && padded.size() < most_files) {
      padded.push_back(&*file);
    }
  }
  return exact.empty() ? padded : exact;
}

}  // namespace tacit::sources::table
