#include "data/sources/label_files.h"

#include <fmt/core.h>

#include <charconv>
#include <set>
#include <unordered_map>

#include "data/sources/listing.h"
#include "engine/error.h"
#include "io/input_file.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit {
namespace {

struct SubsetLine {
  std::string text;  // Composed.
  int64_t number;
  int64_t image = -1;
};

// Without blank lines, comments, quotes and a byte-order mark.
std::vector<SubsetLine> lines_of(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const char separator = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::vector<SubsetLine> lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    const size_t length = std::min(text.find(separator), text.size());
    std::string_view line = sources::trim(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
    if (line.size() > 2 && line.starts_with('"') && line.ends_with('"')) line = line.substr(1, line.size() - 2);
    if (line.starts_with("./")) line.remove_prefix(2);
    if (!line.empty() && !line.starts_with('#')) lines.push_back({composed(line), number});
  }
  return lines;
}

[[noreturn]] void refuse(const std::filesystem::path& path, const SubsetLine& line, const std::string& cause) {
  throw InputError(fmt::format("{}, line {}: \"{:.200}\" {}.", path.string(), line.number, line.text, cause));
}

// One pass over the images, as there may be millions.
void find_by_name(const std::filesystem::path& path, const Dataset& data, std::vector<SubsetLine>& lines) {
  std::unordered_multimap<std::string_view, SubsetLine*> by_file_name;
  for (SubsetLine& line : lines) {
    if (line.image < 0) by_file_name.emplace(sources::file_name(line.text), &line);
  }
  for (int64_t image = 0; image < data.size() && !by_file_name.empty(); ++image) {
    const std::string name = composed(data.name(image));
    for (auto [match, end] = by_file_name.equal_range(sources::file_name(name)); match != end; ++match) {
      SubsetLine& line = *match->second;
      if (name != line.text && !name.ends_with(fmt::format("/{}", line.text))) continue;
      if (line.image >= 0) {
        refuse(path, line, fmt::format("fits both {} and {}. Put its folder before it", data.name(line.image), name));
      }
      line.image = image;
    }
  }
}

// With --data ., the default run folders lie among the classes. So may a folder of masks, which were left out.
bool holds_a_run_or_images(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::recursive_directory_iterator inside(folder, error);
  return std::any_of(begin(inside), end(inside), [](const auto& entry) {
    const std::string name = entry.path().filename();
    return name == ".lock" || (!sources::is_stray(name) && sources::has_image_extension(name));
  });
}

}  // namespace

std::filesystem::path find_empty_class_folder(const std::filesystem::path& root, const Dataset& data) {
  namespace fs = std::filesystem;
  // Without labels, all the images may be in one class folder because the others are empty.
  const fs::path image = data.name(0);
  fs::path folder = root;
  const fs::path inside = image.parent_path().lexically_relative(root);
  for (const fs::path& part : inside) {
    folder /= part;
    if (data.label(0) >= 0 && composed(part.native()) == data.classes()[data.label(0)]) break;
  }
  if (inside.empty() || inside == "." || *inside.begin() == "..") return {};
  if (data.label(0) >= 0 ? composed(folder.filename().native()) != data.classes()[data.label(0)]
                         : !data.classes().empty())
    return {};

  std::error_code error;
  const std::set<std::string_view> classes(data.classes().begin(), data.classes().end());
  std::set<fs::path> empty;
  for (const auto& neighbour : fs::directory_iterator(folder.parent_path(), error)) {
    const std::string name = neighbour.path().filename();
    if (!neighbour.is_directory(error) || sources::is_stray(name) || neighbour.path() == folder) continue;
    if (data.classes().empty() && sources::split_rank(name) >= 0) continue;
    if (!classes.contains(composed(name)) && !holds_a_run_or_images(neighbour)) empty.insert(neighbour);
  }
  return empty.empty() ? fs::path() : *empty.begin();
}

std::vector<int64_t> read_subset_file(const std::filesystem::path& path, const Dataset& data) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) {
    throw InputError(fmt::format("the subset file {} is missing. Check the path.", path.string()));
  }
  const std::string text = read_text_within(path, most_text_bytes);
  if (text.find('\0') != std::string::npos) {
    throw InputError(fmt::format("the subset file {} is not plain text. Save it as UTF-8.", path.string()));
  }
  std::vector<SubsetLine> lines = lines_of(text);
  if (lines.empty())
    throw InputError(fmt::format("the subset file {} is empty. List one image a line.", path.string()));
  for (SubsetLine& line : lines) {
    if (!sources::is_digits(line.text)) continue;
    std::from_chars(line.text.data(), line.text.data() + line.text.size(), line.image);
    if (line.image < 0 || line.image >= data.size()) {
      refuse(path, line,
             fmt::format("is past the last training image, {}. Use the file made for this data", data.size() - 1));
    }
  }
  find_by_name(path, data, lines);

  std::vector<int64_t> images;
  for (const SubsetLine& line : lines) {
    if (line.image < 0) refuse(path, line, "is no training image's index or file name. Correct or remove the line");
    if (data.label(line.image) < 0) refuse(path, line, "is an image without a class. Remove the line");
    images.push_back(line.image);
  }
  std::ranges::sort(images);
  images.erase(std::unique(images.begin(), images.end()), images.end());
  return images;
}

}  // namespace tacit
