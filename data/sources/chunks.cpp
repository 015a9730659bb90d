// Tells folders that only share the images out from classes that happen to be numbered.
#include <fmt/core.h>

#include <charconv>
#include <numeric>

#include "data/sources/layout.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

// -1 unless it is a number of a modest size.
int64_t serial_number(std::string_view digits) {
  int64_t value = -1;
  if (is_digits(digits) && digits.size() <= 15) std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

// As those of part_4711 and part_8832 are, or of volume_10 and volume_50: neither padded nor counted off from 0 or 1.
bool are_catalogue_numbers(const NameSet& folders) {
  int64_t highest = 0;
  for (const std::string_view folder : folders) {
    const std::string_view digits = words_of(folder).back();
    if (digits.starts_with('0')) return false;
    highest = std::max(highest, serial_number(digits));
  }
  return highest > 4 * std::ssize(folders);  // Some chunks may not have been downloaded.
}

// As in part1, images_002 and 1-of-8, or 100CANON on a camera's card: the same words, but for a number.
bool are_named_as_chunks(const NameSet& folders, bool in_dcim) {
  const Words first = words_of(*folders.begin());
  const auto alike = [](std::string_view a, std::string_view b) { return a == b || (is_digits(a) && is_digits(b)); };
  if (first.size() < 2) return false;
  const bool of_camera = in_dcim && first[0].size() == 3 && is_digits(first[0]);
  const std::string_view noun = first[first.size() - 2];
  const auto is_like_first = [&](std::string_view folder) {
    return std::ranges::equal(words_of(folder), first, alike);
  };
  if (!std::ranges::all_of(folders, is_like_first)) return false;
  if (is_one_of(noun, {"part", "block", "vol", "volume", "set"}) && are_catalogue_numbers(folders)) return false;
  return of_camera || (is_digits(first.back()) && (means_chunk(noun) || noun == "of"));
}

// As in a/abbey/ and b/bakery/, which is how Places and SUN are filed.
bool are_initials(const Listing& listing) {
  return std::ranges::all_of(listing.entries, [](Entry entry) {
    const std::string_view top = top_folder(entry.layout());
    descend(entry);
    const std::string_view inner = top_folder(entry.layout());
    const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
    return top.size() == 1 && inner.size() > 2 && inner.starts_with(top) &&
           std::ranges::all_of(inner.substr(0, 2), is_letter);
  });
}

// As in 3f/3fa85f64....jpg.
bool are_named_by_hash(const Listing& listing) {
  return std::ranges::all_of(listing.entries, [](const Entry& entry) {
    const std::string_view top = top_folder(entry.layout()), stem = without_extension(file_name(entry.path));
    return !top.empty() && top.size() <= 3 && stem.size() >= 16 && stem.starts_with(top) &&
           stem.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  });
}

// Whether one count runs through all the files' names, and fills each folder to the same capacity before the next.
bool are_filled_in_turn(const Listing& listing, const NameSet& folders) {
  int64_t step = 0;  // FFHQ's folders are 00000, 01000 and so on.
  for (const std::string_view folder : folders) step = std::gcd(step, serial_number(folder));
  const auto fits = [&](int64_t stride) {
    int64_t least = 1, most = INT64_MAX;  // Of the capacity.
    size_t width = 0;
    for (const Entry& entry : listing.entries) {
      const std::string_view top = top_folder(entry.layout()), stem = without_extension(file_name(entry.path));
      if (top.empty()) continue;
      const std::string_view digits = stem.substr(std::min(stem.find_first_of("0123456789"), stem.size()));
      const int64_t place = serial_number(top) / stride, number = serial_number(digits);
      if (width == 0) width = digits.size();
      if (number < 0 || digits.size() != width || width < top.size()) return false;
      least = std::max(least, number / (place + 1) + 1);
      if (place > 0) most = std::min(most, number / place);
    }
    // People are numbered from 1, and their pictures may be numbered after them. img2dataset counts in nine digits.
    return least <= most && (serial_number(*folders.begin()) == 0 || (folders.begin()->size() == 5 && width >= 9));
  };
  return fits(1) || fits(step);
}

}  // namespace

bool folders_are_chunks(const Listing& listing, Omissions& omissions) {
  const NameSet folders = top_folders(listing);
  const std::string_view first = *folders.begin(), second = *std::next(folders.begin());
  const bool padded = first.size() >= 3 && std::ranges::all_of(folders, [&](std::string_view folder) {
                        return folder.size() == first.size() && serial_number(folder) >= 0;
                      });
  const bool in_dcim = listing.name_of(listing.entries.front()).find("DCIM/") != std::string::npos;
  const bool chunks = are_named_as_chunks(folders, in_dcim) || are_named_by_hash(listing) || are_initials(listing) ||
                      (padded && are_filled_in_turn(listing, folders));
  if (chunks) {
    omissions.tell(
        {fmt::format("folders such as {}/ and {}/ are taken for chunks, and not for classes. If they are "
                     "classes, give --subfolders classes",
                     first, second)});
  } else if (padded && serial_number(first) == 0) {
    omissions.tell(
        {fmt::format("folders such as {}/ and {}/ are taken for classes. If they are only chunks, give "
                     "--subfolders none",
                     first, second)});
  }
  return chunks;
}

}  // namespace tacit::sources
