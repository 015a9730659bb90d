#include "data/sources/names.h"

#include "io/text.h"

namespace tacit::sources {
namespace {

bool is_filler(std::string_view word) {
  return means_images(word) || means_chunk(word) ||
         is_one_of(word, {"dataset", "samples", "examples", "seg", "bounding", "box", "bbox", "final", "v", "jpg",
                          "jpeg", "png", "tif", "tiff", "public", "private"});
}

// Also where a filler follows without a break, as in "trainset".
Split split_of_word(std::string_view word) {
  using enum Split;
  constexpr std::pair<std::string_view, Split> known[] = {
      {"train", train},    {"training", train}, {"trainval", train}, {"val", val},     {"valid", val},
      {"validation", val}, {"validate", val},   {"dev", val},        {"eval", val},    {"evaluation", val},
      {"test", test},      {"testing", test},   {"holdout", test},   {"query", query}, {"queries", query},
      {"probe", query},    {"gallery", gallery}};
  const std::string lower = lowercase(word);
  for (const auto& [start, split] : known) {
    if (!lower.starts_with(start)) continue;
    const std::string_view rest = word.substr(start.size());
    if (rest.empty() || means_images(rest) || is_one_of(rest, {"set", "data", "dataset"})) return split;
  }
  return unknown;
}

// As train_mini/ is beside val/, and data_256/ beside val_256/: the one name that is left when a plainly held-out split
// and its like are set aside. Empty if there is none, or it could be a class.
std::string_view odd_training_name(const NameSet& names) {
  const auto is_held_out = [](Split split) { return split == Split::val || split == Split::test; };
  Words left;
  for (const std::string_view name : names) {
    if (!is_held_out(parse_split_name(name).split)) left.push_back(name);
  }
  if (left.size() != 1 || std::ranges::none_of(names, is_held_out, split_named)) return {};
  const SplitName parsed = parse_split_name(left[0]);
  const auto is_data = [](std::string_view word) { return is_one_of(word, {"data", "dataset", "images", "imgs"}); };
  const bool only_data =
      parsed.split == Split::unknown && parsed.subject.empty() && std::ranges::any_of(words_of(left[0]), is_data);
  return parsed.split == Split::train || only_data ? left[0] : std::string_view();
}

}  // namespace

void split_into_words(std::string_view name, Words& words) {
  enum class Kind : uint8_t { gap, digit, capital, letter };
  const auto kind_of = [](unsigned char c) {
    if (c >= '0' && c <= '9') return Kind::digit;
    if (c >= 'A' && c <= 'Z') return Kind::capital;
    return (c >= 'a' && c <= 'z') || c >= 0x80 ? Kind::letter : Kind::gap;
  };
  words.clear();
  Kind before = Kind::gap;
  for (size_t i = 0; i < name.size(); ++i) {
    const Kind kind = kind_of(name[i]);
    if (kind != Kind::gap) {
      const bool goes_on = kind == before || (kind == Kind::letter && before == Kind::capital);
      if (!goes_on) words.push_back(name.substr(i, 0));
      words.back() = {words.back().data(), words.back().size() + 1};
    }
    before = kind;
  }
}

Words words_of(std::string_view name) {
  Words words;
  split_into_words(name, words);
  return words;
}

std::string_view folder_part(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  const size_t last = path.find_last_of("./");
  return last != std::string_view::npos && path[last] == '.' ? path.substr(0, last) : path;
}

bool means_images(std::string_view word) {
  return is_one_of(word, {"image", "images", "img", "imgs", "jpegimages", "pngimages", "rgb", "input", "inputs",
                          "frames", "photos"});
}

bool means_masks(std::string_view word) {
  return is_one_of(word, {"mask",         "masks",         "label",    "labels",     "seg",         "segs",
                          "segmentation", "segmentations", "semantic", "panoptic",   "instances",   "gt",
                          "gts",          "groundtruth",   "truth",    "annotation", "annotations", "ann",
                          "anno",         "annot",         "trimap",   "trimaps",    "matte",       "mattes",
                          "alpha",        "manual",        "depth",    "target",     "targets",     "instance",
                          "lbl",          "lbls",          "segmap",   "segmaps",    "labelmap",    "labelmaps"});
}

bool means_chunk(std::string_view word) {
  return is_one_of(word, {"part", "chunk", "shard", "batch", "block", "vol", "volume", "folder", "dir", "set", "subset",
                          "fold", "split", "archive", "files", "data", "images", "imgs", "photos"});
}

bool is_camera_raw(std::string_view path) {
  const size_t dot = path.rfind('.');
  return dot != std::string_view::npos &&
         is_one_of(path.substr(dot + 1),
                   {"3fr", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "fff", "gpr", "iiq", "kdc", "mef", "mos",
                    "mrw", "nef", "nrw", "orf", "ori", "pef", "raf", "rw2", "rwl", "sr2", "srf", "srw", "x3f"});
}

bool is_packed(std::string_view path) {
  const std::string_view stem = without_extension(path);
  return is_one_of(path.substr(stem.size()), {".zip", ".tar", ".tgz", ".7z", ".rar"}) || stem.ends_with(".tar");
}

SplitName parse_split_name(std::string_view name) {
  SplitName parsed;
  for (const std::string_view word : words_of(name)) {
    const Split split = split_of_word(word);
    if (is_digits(word)) {
      if (word.size() == 4 && word >= "1990" && word < "2050") parsed.year = std::stoi(std::string(word));
    } else if (split != Split::unknown && parsed.split == Split::unknown) {
      parsed.split = split;
    } else if (split != Split::val && !is_filler(word)) {  // train_val is for training, and test-dev for testing.
      parsed.subject += (parsed.subject.empty() ? "" : "_") + lowercase(word);
    }
  }
  return parsed;
}

Split split_named(std::string_view name) {
  const SplitName parsed = parse_split_name(name);
  return parsed.subject.empty() ? parsed.split : Split::unknown;
}

std::map<std::string_view, Split> splits_among(const NameSet& names) {
  std::map<std::string_view, SplitName> candidates;
  std::map<std::string, std::set<Split>> splits_of_subject;
  for (const std::string_view name : names) {
    const SplitName parsed = parse_split_name(name);
    if (parsed.split == Split::unknown) continue;
    candidates[name] = parsed;
    splits_of_subject[parsed.subject].insert(parsed.split);
  }
  std::map<std::string_view, Split> splits;
  for (const auto& [name, parsed] : candidates) {
    if (parsed.subject.empty() || splits_of_subject[parsed.subject].size() > 1) splits[name] = parsed.split;
  }
  if (const std::string_view name = odd_training_name(names); !name.empty()) splits[name] = Split::train;
  return splits;
}

}  // namespace tacit::sources
