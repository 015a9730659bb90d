// What the names of folders, archives and files say, word by word.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "data/sources/listing.h"

namespace tacit::sources {

using Words = std::vector<std::string_view>;
using NameSet = std::set<std::string_view>;

// Runs of letters and of digits, as written: "gtFine_val2017" has gt, Fine, val and 2017.
void split_into_words(std::string_view name, Words& words);
Words words_of(std::string_view name);

// These two take a path. The folder is empty, or ends in a slash.
std::string_view folder_part(std::string_view path);
std::string_view without_extension(std::string_view path);

// As in "images" and "rgb".
bool means_images(std::string_view word);
// As in "mask", "seg" and "depth": pictures that are about other pictures.
bool means_masks(std::string_view word);
// As in "part" and "shard".
bool means_chunk(std::string_view word);

// These two go by the extension.
bool is_camera_raw(std::string_view path);
// As an archive is, or a compressed one.
bool is_packed(std::string_view path);

// For `Omissions::add`.
inline constexpr const char* left_out_raw = "raw file(s) from a camera, which must be developed first";
inline constexpr const char* left_out_other = "file(s) that are not images";

struct SplitName {
  Split split = Split::unknown;  // By the first word that could be one.
  std::string subject;           // Its words that say more than "images" or "set" do: "bullet" in bullet_train.
  int year = 0;
};
SplitName parse_split_name(std::string_view name);

// Which of these neighbours are splits. One with a subject is so only beside its like, as cars_train is beside
// cars_test, or as the only one that could be for training.
std::map<std::string_view, Split> splits_among(const NameSet& names);

}  // namespace tacit::sources
