// Small tests on names. Only ASCII letters have case here, so no locale changes a result.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tacit::sources {

inline std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> lowercase_words) {
  return std::ranges::any_of(
      lowercase_words, [&](std::string_view word) { return word.size() == text.size() && word == lowercase(text); });
}

inline bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

inline std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// The first component of a path that has several, or else nothing.
inline std::string_view top_folder(std::string_view path) {
  const size_t slash = path.find('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

inline bool has_image_extension(std::string_view path) {
  const size_t dot = path.rfind('.');
  return dot != std::string_view::npos &&
         is_one_of(path.substr(dot + 1), {"jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "jpe", "jfif", "ppm",
                                          "pgm", "pbm", "pnm", "gif", "heic", "heif", "avif", "jxl", "jp2"});
}

// What the name of a result ends in while tacit writes it.
inline constexpr std::string_view draft_suffix = ".tacit-partial";

// What operating systems and tools leave in folders: .DS_Store, ._x.jpg, .git, Thumbs.db and the like.
inline bool is_stray(std::string_view name) {
  return name.starts_with('.') || name.ends_with(draft_suffix) ||
         is_one_of(name, {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information",
                          "lost+found"});
}

// The rank of a folder's name as a split: 0 for training, higher for validation, and -1 for any other name.
inline int split_rank(std::string_view name) {
  if (is_one_of(name, {"train", "training"})) return 0;
  if (is_one_of(name, {"val", "valid", "validation"})) return 1;
  return is_one_of(name, {"test", "testing"}) ? 2 : -1;
}

}  // namespace tacit::sources
