#include "data/sources/reid.h"

#include <optional>

#include "data/sources/cells.h"
#include "data/sources/names.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

constexpr std::string_view junk_identity = "-1";

struct ReidName {
  std::string_view identity, camera;
};

//   0002_c1s1_000451_03.jpg  Market-1501     0005_c2_f0046985.jpg  DukeMTMC-reID     0001_c1_1.png  CUHK03-NP
//   0002_c002_00030600_0.jpg  VeRi-776       0000_c1_0007.jpg or 0000_007_01_0303morning_0015_0.jpg  MSMT17
// Microscopes write 001_c1.png and 001_c1_z4.png for channels, and these are not taken.
std::optional<ReidName> reid_name(std::string_view path, Words& words) {
  const std::string_view name = file_name(path), identity = name.substr(0, name.find('_'));
  if (identity != junk_identity && (identity.size() < 3 || !is_digits(identity))) return std::nullopt;
  split_into_words(name, words);
  if (words.size() < 5 || !is_digits(words[2]) || !is_one_of(words.back(), {"jpg", "jpeg", "png", "webp", "bmp"})) {
    return std::nullopt;
  }
  const bool as_market = words[1] == "c" && (is_digits(words[3]) || words[3] == "s" || words[3] == "f");
  const bool as_msmt = is_digits(words[1]) && is_one_of(words[4], {"morning", "noon", "afternoon"});
  return as_market || as_msmt ? std::optional(ReidName{identity, words[2]}) : std::nullopt;
}

}  // namespace

bool read_cameras_from_names(Listing& listing, Omissions& omissions) {
  Words words;
  size_t unlike = 0;
  for (const Entry& entry : listing.entries) {
    if (entry.camera != no_camera) return false;
    if (!reid_name(entry.path, words) && ++unlike > listing.entries.size() / 10) return false;
  }
  if (listing.entries.size() < 2) return false;
  for (Entry& entry : listing.entries) {
    if (const auto name = reid_name(entry.path, words)) entry.camera = camera_named(std::string(name->camera));
  }
  omissions.tell({"the files are named as Market-1501's are, by identity and camera"});
  return true;
}

void label_identities(Listing& listing, bool by_name) {
  Words words;
  for (Entry& entry : listing.entries) {
    const auto name = reid_name(entry.path, words);
    if (name && by_name) entry.label = name->identity;
    if (entry.label == junk_identity || (name && name->identity == junk_identity)) entry.label = {};
  }
  listing.labelled_by_name = by_name;
  if (by_name) listing.labelled_by_folder = false;
}

}  // namespace tacit::sources
