#include "data/pairs/pair_list.h"

#include <fmt/core.h>

#include <iomanip>
#include <map>
#include <sstream>

#include "data/pairs/flow_benchmarks.h"
#include "data/pairs/pair_files.h"
#include "engine/error.h"
#include "io/stored_array.h"
#include "io/text.h"
#include "io/text_file.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view flow_suffix = "_flow.flo";

bool is_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

// The list that the path is or holds, or else an empty path.
fs::path list_at(const fs::path& path) {
  if (is_file(path)) return path;
  return is_file(path / pair_list_name) ? path / pair_list_name : fs::path();
}

// Between blanks, or within double quotes. None for a comment.
std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  line = sources::clean(line);
  std::istringstream stream{std::string(line.starts_with('#') ? "" : line)};
  for (std::string word; stream >> std::quoted(word, '"', '\0');) words.push_back(word);
  return words;
}

std::vector<PairPaths> read_list(const fs::path& list, bool with_geodesics) {
  const sources::TextFile text(list, "a list of pairs");
  std::vector<PairPaths> pairs;
  for (sources::Line line; text.next(line);) {
    const auto refuse = [&](const std::string& why) {
      throw InputError(fmt::format("{}, line {}: {}", list.string(), line.number, why));
    };
    std::vector<std::string> words = words_of(line.text);
    if (words.empty()) continue;
    if (words.size() != 3 && words.size() != 5 && words.size() != 6) {
      refuse(
          fmt::format("a pair has 3 paths (two images and a flow), 5 (two images, two masks and a flow) or 6 (and "
                      "geodesics), not {}. Put spaces between paths, and double quotes around one that has spaces.",
                      words.size()));
    }
    if (words.size() == 6 && !with_geodesics) words.pop_back();
    std::vector<fs::path> files;
    for (std::string& word : words) {
      std::ranges::replace(word, '\\', '/');
      if (is_file(files.emplace_back(list.parent_path() / word))) continue;
      refuse(fmt::format("there is no file {}. Paths start from the list's folder.", printable(word)));
    }
    if (files.size() == 3) files.insert(files.begin() + 2, 2, {});
    files.resize(6);
    pairs.push_back({files[0], files[1], files[2], files[3], files[4], files[5]});
    if (pairs.back().geodesics.empty() != pairs.front().geodesics.empty()) {
      refuse("some pairs have geodesics and others have none. Give them for all pairs or for none.");
    }
  }
  return pairs;
}

// The folder's files by name, with the extensions of images left off.
std::map<std::string, fs::path> files_in(const fs::path& folder) {
  std::map<std::string, fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    if (sources::is_stray(name)) continue;
    fs::path& file = files[sources::has_image_extension(name) ? entry.path().stem().string() : name];
    file = std::max(file, entry.path());  // Whatever order the folder has.
  }
  return files;
}

std::vector<PairPaths> read_folder(const fs::path& folder) {
  const std::map<std::string, fs::path> files = files_in(folder);
  std::vector<PairPaths> pairs;
  for (const auto& file : files) {
    if (!file.first.ends_with(flow_suffix)) continue;
    const auto image = [&](std::string_view suffix) {
      const std::string name = file.first.substr(0, file.first.size() - flow_suffix.size()).append(suffix);
      if (files.contains(name)) return files.at(name);
      throw InputError(
          fmt::format("{} has no image {} beside it. Add one, or remove the flow.", file.second.string(), name));
    };
    pairs.push_back({.source = image("_img1"), .target = image("_img2"), .flow = file.second});
  }
  return pairs;
}

bool has_named_flows(const fs::path& folder) {
  return std::ranges::any_of(files_in(folder), [](const auto& file) { return file.first.ends_with(flow_suffix); });
}

}  // namespace

bool holds_benchmark(const fs::path& path) try {
  return list_at(path).empty() && !has_named_flows(path) && !list_benchmark(path).empty();
} catch (const InputError&) {
  return true;  // Reading it names the frame that is missing.
}

bool holds_photos(const fs::path& path) {
  std::error_code absent;
  // A text file is more likely a list of pairs with a mistake in it than a list of images.
  return fs::exists(path, absent) && list_at(path).extension() != ".txt" && !holds_pairs(path);
}

bool holds_pairs(const fs::path& path) try {
  const fs::path list = list_at(path);
  if (list.empty()) return has_named_flows(path) || holds_benchmark(path);
  const sources::TextFile text(list, "a list of pairs");
  for (sources::Line line; text.next(line);) {
    const std::vector<std::string> words = words_of(line.text);
    if (words.empty()) continue;
    const std::string last = sources::lowercase(words.back());
    return last.ends_with(".flo") || last.ends_with(".npz");
  }
  return false;
} catch (const InputError&) {
  return false;
}

std::vector<PairPaths> list_pairs(const fs::path& path, bool with_geodesics) {
  if (std::error_code absent; !fs::exists(path, absent)) {
    throw InputError(fmt::format("{} does not exist. Check the path.", path.string()));
  }
  const fs::path list = list_at(path);
  std::vector<PairPaths> pairs = list.empty() ? read_folder(path) : read_list(list, with_geodesics);
  if (pairs.empty()) pairs = list_benchmark(path);
  if (pairs.empty()) {
    throw InputError(
        fmt::format("{} holds no pairs. Name a list of pairs, a folder with {} or with files called "
                    "NAME_img1.png, NAME_img2.png and NAME{}, or the folder of Middlebury, Sintel or KITTI.",
                    path.string(), pair_list_name, flow_suffix));
  }
  return pairs;
}

}  // namespace tacit
