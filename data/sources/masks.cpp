// Tells masks from images. A name alone does not, as "mask" may be a class, so two of three more signs are needed:
// the name leaves little doubt, the files pair off with other images, or they have few colours.
#include <climits>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "data/decoder.h"
#include "data/sources/layout.h"
#include "io/hash.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

// The files that one word or one folder's name makes suspect.
struct Suspects {
  std::vector<size_t> entries;
  bool telling_name = false;
};
using SuspectsByName = std::map<std::string, Suspects>;

// No class is called so.
bool is_masks_jargon(std::string_view word) {
  return is_one_of(word, {"segmentation", "segmentations", "groundtruth", "ground", "annotation", "annotations",
                          "trimap", "trimaps", "panoptic"});
}

bool is_images_folder(std::string_view name) {
  const Words words = words_of(name);
  return std::ranges::any_of(words, means_images) && std::ranges::none_of(words, means_masks);
}

// As in x_mask.png.
SuspectsByName suspect_files(const Listing& listing) {
  SuspectsByName suspects;
  Words words;
  for (size_t i = 0; i < listing.entries.size(); ++i) {
    split_into_words(without_extension(file_name(listing.entries[i].path)), words);
    const auto word = std::ranges::find_if(words, means_masks);
    if (word == words.end()) continue;
    Suspects& group = suspects[lowercase(*word)];
    group.entries.push_back(i);
    group.telling_name = is_masks_jargon(*word);
  }
  return suspects;
}

// As in masks/x.png. The innermost folder that speaks of masks or of images decides.
SuspectsByName suspect_folders(const Listing& listing) {
  SuspectsByName suspects;
  std::multimap<std::string_view, Suspects*> by_parent;
  NameSet parents_of_images;
  Suspects* group = nullptr;
  for (size_t i = 0; i < listing.entries.size(); ++i) {
    const std::string_view whole = folder_part(listing.entries[i].layout());
    if (i == 0 || whole != folder_part(listing.entries[i - 1].layout())) {
      group = nullptr;
      for (std::string_view parent = whole; !parent.empty() && group == nullptr;) {
        parent.remove_suffix(1);
        const std::string_view name = file_name(parent);
        parent = folder_part(parent);
        if (is_images_folder(name)) {
          if (parse_split_name(name).subject.empty()) parents_of_images.insert(parent);
          break;
        }
        const Words words = words_of(name);
        if (std::ranges::none_of(words, means_masks)) continue;
        group = &suspects[lowercase(name)];
        group->telling_name = std::ranges::any_of(words, is_masks_jargon);
        by_parent.emplace(parent, group);
      }
    }
    if (group != nullptr) group->entries.push_back(i);
  }
  for (const auto& [parent, beside] : by_parent) beside->telling_name |= parents_of_images.contains(parent);
  return suspects;
}

// What an image's name and its mask's have in common: "a_1" in a_1_leftImg8bit.png and a_1_gtFine_color.png.
uint64_t pairing_key(std::string_view path, Words& words) {
  split_into_words(without_extension(file_name(path)), words);
  uint64_t key = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const bool role = means_masks(words[i]) || means_images(words[i]) ||
                      is_one_of(words[i], {"sat", "scan", "volume", "original"}) ||
                      (words[i] == "left" && i + 1 < words.size() && words[i + 1] == "Img");
    if (role && key != 0) break;
    if (!role) key = hash_text(words[i], key);
  }
  return key;
}

// How many colours cover nine tenths of a picture, by a grid of its pixels.
int main_colours(const Pixels& pixels) {
  constexpr int grid = 48;
  std::unordered_map<int, int> counts;
  for (int64_t i = 0; i < grid * grid; ++i) {
    const uint8_t* rgb = pixels.at(i / grid * pixels.size.height / grid, i % grid * pixels.size.width / grid);
    ++counts[rgb[0] << 16 | rgb[1] << 8 | rgb[2]];
  }
  std::vector<int> covered;
  covered.reserve(counts.size());
  for (const auto& [colour, count] : counts) covered.push_back(count);
  std::ranges::sort(covered, std::greater());
  std::partial_sum(covered.begin(), covered.end(), covered.begin());
  return static_cast<int>(std::ranges::lower_bound(covered, grid * grid * 9 / 10) - covered.begin()) + 1;
}

// The median of an evenly spread few. What makes no picture, as many bands do not, counts as having many.
int usual_colours(const Listing& listing, const std::vector<size_t>& entries, double max_megapixels) {
  const size_t count = std::min<size_t>(entries.size(), 5);
  std::vector<int> colours(count, INT_MAX);
  Decoder decoder;
  ReusedBuffer buffer;
  for (size_t i = 0; i < count; ++i) {
    try {
      decoder.open(read_entry(listing, listing.entries[entries[i * entries.size() / count]], max_megapixels, buffer));
      colours[i] = main_colours(decoder.decode());
    } catch (const BadImage&) {
      continue;
    }
  }
  std::ranges::sort(colours);
  return colours[(count - 1) / 2];
}

// A folder goes or stays whole. Files that are suspected by their own names go only if they have a partner.
void leave_out(Listing& listing, const SuspectsByName& suspects, bool by_folder, double max_megapixels,
               Omissions& omissions) {
  constexpr int most_colours = 32;
  if (suspects.empty()) return;
  Words words;
  std::vector<bool> suspected(listing.entries.size()), is_mask(listing.entries.size());
  std::unordered_map<uint64_t, bool> has_partner;
  for (const auto& [name, group] : suspects) {
    for (const size_t i : group.entries) {
      suspected[i] = true;
      has_partner[pairing_key(listing.entries[i].path, words)] = false;
    }
  }
  std::vector<size_t> others;
  for (size_t i = 0; i < listing.entries.size(); ++i) {
    if (suspected[i]) continue;
    others.push_back(i);
    const auto found = has_partner.find(pairing_key(listing.entries[i].path, words));
    if (found != has_partner.end()) found->second = true;
  }
  if (others.empty()) return;

  std::optional<int> others_colours;
  const auto have_few_colours = [&](const std::vector<size_t>& entries) {
    const int colours = usual_colours(listing, entries, max_megapixels);
    if (colours > most_colours) return false;
    if (!others_colours) others_colours = usual_colours(listing, others, max_megapixels);
    return colours < *others_colours;
  };
  for (const auto& [name, group] : suspects) {
    std::vector<size_t> paired = group.entries;
    std::erase_if(paired, [&](size_t i) { return !has_partner[pairing_key(listing.entries[i].path, words)]; });
    const std::vector<size_t>& judged = by_folder ? group.entries : paired;
    if (judged.empty()) continue;
    const int signs = int{group.telling_name} + int{2 * paired.size() >= judged.size()};
    // One class among many may have any name, and its files may be numbered as the others' are.
    const bool beyond_doubt = signs == 2 && 2 * judged.size() > others.size();
    if (signs == 0 || (!beyond_doubt && !have_few_colours(judged))) continue;
    for (const size_t i : judged) is_mask[i] = true;
  }

  size_t kept = 0;
  for (size_t i = 0; i < is_mask.size(); ++i) {
    if (is_mask[i]) {
      omissions.add("mask(s) or other annotation(s) of images", listing.name_of(listing.entries[i]));
    } else {
      listing.entries[kept++] = listing.entries[i];
    }
  }
  listing.entries.resize(kept);
}

}  // namespace

void leave_out_masks(Listing& listing, double max_megapixels, Omissions& omissions) {
  if (!listing.classes_from_folders) return;
  unwrap(listing);
  if (listing.subfolders != Subfolders::classes) {
    leave_out(listing, suspect_folders(listing), true, max_megapixels, omissions);
  }
  leave_out(listing, suspect_files(listing), false, max_megapixels, omissions);
}

}  // namespace tacit::sources
