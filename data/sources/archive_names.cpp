// What the names of archives stand for: a split, as in set-train-0001.tar, a class, as in cat.tar, or nothing.
#include <fmt/core.h>

#include <array>

#include "data/sources/archives.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

struct NamedArchive {
  const ArchiveSummary* summary;
  std::string_view stem;
  std::string_view series;  // The stem without a shard's number: "set-train".
  std::string* implied;

  bool is_numbered() const { return series != stem; }
};
using Neighbours = std::vector<NamedArchive>;

// The stem before the number that it ends in, and that number. Of train-01-of-64, they are "train-" and "01-of-64".
std::pair<std::string_view, std::string_view> cut_at_number(std::string_view stem) {
  const Words words = words_of(stem);
  if (words.empty() || !is_digits(words.back())) return {stem, ""};
  const bool of_total = words.size() > 2 && words[words.size() - 2] == "of";
  const size_t start = words[words.size() - (of_total ? 3 : 1)].data() - stem.data();
  return {stem.substr(0, start), stem.substr(start)};
}

// Shards are numbered as in 00001, set-1 or part1, and classes as in 7, n01440764 or class_001.
void find_series(Neighbours& archives) {
  NameSet with_short_numbers;
  for (const NamedArchive& archive : archives) {
    if (const auto [start, number] = cut_at_number(archive.stem); number.size() < 3) with_short_numbers.insert(start);
  }
  for (NamedArchive& archive : archives) {
    const auto [start, number] = cut_at_number(archive.stem);
    const Words words = words_of(start);
    const std::string_view last = words.empty() ? start.substr(0, 0) : words.back();
    const std::string_view series = start.substr(0, last.end() - start.begin());
    const bool apart = !series.empty() && series.size() < start.size();
    const bool long_number = !with_short_numbers.contains(start) && (series.empty() || last.size() > 2);
    const bool of_class = is_one_of(last, {"class", "label", "category", "id", "identity", "person", "subject", "digit",
                                           "type", "species", "grade"});
    const bool of_shard =
        means_chunk(last) || parse_split_name(start).split != Split::unknown || (!of_class && (apart || long_number));
    archive.series = !number.empty() && of_shard ? series : archive.stem;
  }
}

// Whether the images have no labels, and the folders inside the archives cannot be the classes.
bool lack_classes(const Neighbours& archives) {
  NameSet folders;
  for (const NamedArchive& archive : archives) {
    const NameSet& own = archive.summary->folders;
    const bool only_splits =
        std::ranges::all_of(own, [](auto folder) { return split_named(folder) != Split::unknown; });
    if (!archive.summary->labels.empty() || (own.size() > 1 && !own.contains("") && !only_splits)) return false;
    folders.insert(own.size() > 1 ? "" : *own.begin());
  }
  return folders.size() == 1 || folders.contains("");
}

// Each archive's split, or nothing if they are not named for splits. bullet_train.tar beside boat.tar is not.
std::vector<Split> splits_of_archives(const Neighbours& archives, const NameSet& series) {
  const auto certain = splits_among(series);
  std::vector<Split> worded, likely;
  for (const NamedArchive& archive : archives) {
    worded.push_back(parse_split_name(archive.series).split);
    likely.push_back(archive.is_numbered() || certain.contains(archive.series) ? worded.back() : Split::unknown);
  }
  const auto count = [](const std::vector<Split>& splits, Split split) { return std::ranges::count(splits, split); };
  const int64_t named = std::ssize(likely) - count(likely, Split::unknown), training = count(likely, Split::train);
  if (count(worded, Split::unknown) == 0 &&
      (named > 0 || count(worded, Split::val) > 0 || archives.size() == 1 || !lack_classes(archives)))
    return worded;
  // train.tar is a class, unless it is one of many shards, holds several classes, or has another split beside it.
  const bool is_split = std::ranges::any_of(archives, [](const NamedArchive& archive) {
    const size_t kinds = std::max(archive.summary->folders.size(), archive.summary->labels.size());
    return (archive.is_numbered() || kinds > 1) && split_named(archive.series) == Split::train;
  });
  return is_split || (training > 0 && named > training) ? likely : std::vector<Split>();
}

// Adds any classes that it finds to `classes`.
void imply_folders(Neighbours& archives, Subfolders subfolders, NameSet& classes) {
  constexpr std::array split_folders{"", "train/", "val/", "test/", "query/", "gallery/"};
  NameSet series;
  for (const NamedArchive& archive : archives) series.insert(archive.series);
  const bool could_be_classes = subfolders != Subfolders::none && lack_classes(archives);
  const bool are_known = std::ranges::any_of(series, [&](std::string_view name) { return classes.contains(name); });
  const bool must_be_classes = could_be_classes && (are_known || subfolders == Subfolders::classes);

  if (const std::vector<Split> splits = splits_of_archives(archives, series); !splits.empty() && !must_be_classes) {
    for (size_t i = 0; i < archives.size(); ++i) {
      // train2017.zip holds train2017/, which can speak for itself.
      const auto is_namesake = [&](std::string_view folder) { return top_folder(folder) == archives[i].stem; };
      const bool speaks = split_named(archives[i].stem) != Split::unknown &&
                          std::ranges::all_of(archives[i].summary->folders, is_namesake);
      if (!speaks) *archives[i].implied += split_folders[static_cast<size_t>(splits[i])];
    }
  } else if (must_be_classes || (could_be_classes && series.size() > 1)) {
    for (const NamedArchive& archive : archives) {
      const bool by_series = !archive.series.empty() && (series.size() > 1 || classes.contains(archive.series));
      const std::string_view name = by_series || subfolders != Subfolders::classes ? archive.series : archive.stem;
      if (name.empty()) continue;
      *archive.implied += fmt::format("{}/", name);
      classes.insert(name);
    }
  }
}

}  // namespace

std::vector<std::string> implied_folders(const std::vector<ArchiveSummary>& archives, Subfolders subfolders) {
  std::vector<std::string> implied(archives.size());
  std::map<std::string_view, Neighbours> by_folder;
  for (size_t i = 0; i < archives.size(); ++i) {
    const std::string_view path = archives[i].path, stem = without_extension(file_name(path));
    implied[i] = folder_part(path);
    if (!archives[i].folders.empty()) by_folder[folder_part(path)].push_back({&archives[i], stem, stem, &implied[i]});
  }
  NameSet classes;  // So that val/cat.tar is a class even if it is alone.
  for (auto& [folder, neighbours] : by_folder) {
    find_series(neighbours);
    imply_folders(neighbours, subfolders, classes);
  }
  return implied;
}

}  // namespace tacit::sources
