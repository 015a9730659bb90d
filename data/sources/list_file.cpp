// Lists of paths, perhaps with labels, as editors and spreadsheets save them.
//
// The file system settles what the text leaves open: the first line that names an existing file shows the
// separator, the path's column and the folder that paths start from. Every other line must then agree.
#include <fmt/core.h>

#include <optional>

#include "data/sources/cells.h"
#include "data/sources/listing.h"
#include "engine/error.h"
#include "io/hash.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

namespace fs = std::filesystem;

std::string column_name(std::string_view heading) {
  std::string name = lowercase(heading);
  std::erase_if(name, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return name;
}

bool names_labels(const std::string& heading) {
  return is_one_of(column_name(heading),
                   {"label", "labels", "class", "classname", "classid", "category", "target", "identity"});
}

bool names_cameras(const std::string& heading) {
  return is_one_of(column_name(heading), {"camera", "cameraid", "cam", "camid"});
}

// "3", "c3" and "cam03" are one camera. Empty for any other word.
std::string camera_number(const std::string& word) {
  const std::string plain = normal_label(word);
  const size_t digits = std::min(plain.find_first_of("0123456789"), plain.size());
  if (!is_digits(plain.substr(digits)) ||
      !is_one_of(column_name(plain.substr(0, digits)), {"", "c", "cam", "camera"})) {
    return "";
  }
  return plain.substr(std::min(plain.find_first_not_of('0', digits), plain.size() - 1));
}

uint32_t camera_named(const std::string& word) {
  const std::string number = camera_number(word);
  return normal_label(word).empty() ? no_camera : static_cast<uint32_t>(hash_text(number.empty() ? word : number)) | 1U;
}

bool has_known_heading(const Cells& fields) {
  return std::ranges::any_of(fields, [](const std::string& heading) {
    return names_labels(heading) ||
           is_one_of(column_name(heading), {"path", "file", "filename", "filepath", "image", "imagepath", "name"});
  });
}

class ListReader {
 public:
  explicit ListReader(const std::string& path)
      : text_(path, "an image, a tar file or a text file that lists images. Give one of those, or a folder"),
        listing_{path} {
    listing_.classes_from_folders = false;
  }

  Listing read(Omissions& omissions) && {
    omissions.tell(text_.notes());
    find_format();
    bool in_body = false;
    Cells header, fields;
    for (Line line; text_.next(line);) {
      split(line.text, separator_, fields);
      if (fields.empty() || fields == header) continue;
      std::string path = path_column_ < fields.size() ? spelling_on_disk(fields[path_column_]) : "";
      const bool names_image = has_image_extension(path) || is_file(listing_.folder, path);
      if (line.text.starts_with('#') && !is_file(listing_.folder, path)) continue;
      if (!in_body && !names_image) {  // The header, and any titles or units around it.
        const bool known = has_known_heading(fields);
        if (!known)
          omissions.add("line(s) above the first image", fmt::format("{}, line {}", listing_.source, line.number));
        if (known || !has_known_heading(header)) header = fields;
        continue;
      }
      if (!in_body) choose_label_column(header, fields, line);
      in_body = true;
      if (!names_image) fail(line, path.empty() ? "it has no path" : fmt::format("\"{}\" is not an image file", path));
      add(line, path, fields);
    }
    return std::move(listing_);
  }

 private:
  [[noreturn]] void fail(const Line& line, const std::string& cause) const {
    throw InputError(
        fmt::format("{}, line {}: {}. Each line should be a path, or a path and a label, with quotes "
                    "around any that holds the separator.",
                    listing_.source, line.number, cause));
  }

  static bool is_file(const std::string& folder, const std::string& path) {
    std::error_code error;
    return !path.empty() && fs::is_regular_file(fs::path(folder) / path, error);
  }

  // Where no file has the name as written, reads it as Windows would have: with backslashes for slashes.
  std::string spelling_on_disk(std::string path) const {
    if (path.find('\\') == std::string::npos || is_file(listing_.folder, path)) return path;
    std::ranges::replace(path, '\\', '/');
    return path;
  }

  void find_format() {
    constexpr int64_t lines_to_try = 1000;
    const std::string own_folder =
        listing_.source.substr(0, listing_.source.size() - file_name(listing_.source).size());
    std::optional<Line> first_named;
    for (Line line; text_.next(line) && line.number <= lines_to_try;) {
      for (const std::string& folder : {own_folder, std::string()}) {
        listing_.folder = folder;
        if (try_formats(line, first_named)) return;
      }
    }
    if (!first_named) {
      throw InputError(
          fmt::format("{} lists no images. Each line should be a path, or a path and a label.", listing_.source));
    }
    throw InputError(
        fmt::format("{}, line {}: cannot find {}, nor any file listed near it. Paths should be absolute, or "
                    "start from the list's folder or the current one.",
                    listing_.source, first_named->number, first_named->text));
  }

  bool try_formats(const Line& line, std::optional<Line>& first_named) {
    Cells fields;
    for (const char separator : {'\t', ',', ';', '|', ' ', '\n'}) {
      split(line.text, separator, fields);
      for (size_t column = 0; column < fields.size(); ++column) {
        if (is_file(listing_.folder, spelling_on_disk(fields[column]))) {
          const bool separates = line.text.find(separator) != std::string_view::npos && fields.size() > 1;
          separator_ = separates ? separator : separator_elsewhere();
          path_column_ = column;
          return true;
        }
        if (!first_named && has_image_extension(fields[column])) {
          first_named = Line{listing_.text->keep(fields[column]), line.number};
        }
      }
    }
    return false;
  }

  // Where the first line has only a path, others may have labels. Finds the separator that follows a path in any.
  char separator_elsewhere() const {
    Cells fields;
    for (Line other; text_.next(other);) {
      if (has_image_extension(clean(other.text))) continue;
      for (const char separator : {'\t', ',', ';', '|', ' '}) {
        if (other.text.find(separator) == std::string_view::npos) continue;
        split(other.text, separator, fields);
        const bool follows_path = !fields.empty() && has_image_extension(fields.front());
        if (follows_path && (fields.size() > 1 || separator != ' ')) return separator;
      }
    }
    return '\n';
  }

  void choose_label_column(const Cells& header, const Cells& first, const Line& line) {
    // A title above the rows is no header.
    const bool has_header = header.size() > 1 && header.size() > path_column_ && separator_ != ' ';
    columns_ = has_header ? std::max(header.size(), first.size()) : 0;
    if (!has_header) {
      label_column_ = path_column_ + 1 < first.size() || path_column_ == 0 ? path_column_ + 1 : path_column_ - 1;
      camera_column_ = std::max(path_column_, label_column_) + 1;
      return;
    }
    if (const auto camera = std::ranges::find_if(header, names_cameras); camera != header.end()) {
      camera_column_ = camera - header.begin();
    }
    std::vector<size_t> unknown;
    for (size_t column = 0; column < header.size(); ++column) {
      const std::string name = column_name(header[column]);
      if (column == path_column_ || is_one_of(name, {"", "row", "index", "#", "no", "unnamed:0", "imageid"})) continue;
      if (names_labels(name)) {
        label_column_ = column;
        return;
      }
      if (column != camera_column_ && (name != "id" || column > path_column_)) unknown.push_back(column);
    }
    if (unknown.size() > 1) {
      throw InputError(
          fmt::format("{}, above line {}: either \"{}\" or \"{}\" could be the labels. Name that column "
                      "\"label\", or keep only the paths.",
                      listing_.source, line.number, header[unknown[0]], header[unknown[1]]));
    }
    if (!unknown.empty()) label_column_ = unknown.front();
  }

  void add(const Line& line, const std::string& path, const Cells& fields) {
    if (columns_ > 0 && fields.size() > columns_) {
      fail(line, fmt::format("it has {} fields, and the header {}", fields.size(), columns_));
    }
    std::string label = label_column_ < fields.size() ? fields[label_column_] : "";
    std::string camera = camera_column_ < fields.size() ? fields[camera_column_] : "";
    size_t camera_bytes = 0;
    if (separator_ == ' ' && !is_digits(normal_label(label)) && label != "-1") {  // A name of several words.
      for (size_t i = label_column_ + 1; i < fields.size(); ++i) label += ' ' + fields[i];
      camera = camera.empty() || camera_number(fields.back()).empty() ? "" : fields.back();
      camera_bytes = camera.empty() ? 0 : camera.size() + 1;
    }
    if (has_image_extension(label)) fail(line, "it names two images");
    label = normal_label(std::move(label));
    const bool repeats = !listing_.entries.empty() && listing_.entries.back().label == label;
    listing_.entries.push_back({.path = listing_.text->keep(path),
                                .label = repeats ? listing_.entries.back().label : listing_.text->keep(label),
                                .line = static_cast<int32_t>(line.number),
                                .camera = camera_named(camera),
                                .camera_bytes = static_cast<int32_t>(camera_bytes)});
  }

  TextFile text_;
  Listing listing_;
  char separator_ = '\n';
  size_t path_column_ = 0, label_column_ = SIZE_MAX, camera_column_ = SIZE_MAX;
  size_t columns_ = 0;  // The most that a line may have, if a header says.
};

}  // namespace

Listing read_list_file(const std::string& path, const DataOptions& /*options*/, Omissions& omissions) {
  return ListReader(path).read(omissions);
}

}  // namespace tacit::sources
