// Which images are for training and which are held out, by their folders or by what a table has said.
#include <fmt/core.h>

#include "data/sources/layout.h"
#include "engine/error.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

using SplitFolders = std::map<std::string_view, Split>;

struct SplitRoles {
  Split main = Split::unknown, held_out = Split::unknown;
  Split searched = Split::unknown;  // By the queries, if there are any.
};

SplitRoles roles_among(const std::set<Split>& present) {
  using enum Split;
  const auto first_of = [&](std::initializer_list<Split> splits) {
    const auto found = std::ranges::find_if(splits, [&](Split split) { return present.contains(split); });
    return found != splits.end() ? *found : unknown;
  };
  const Split searched = present.contains(query) ? first_of({gallery, test, val}) : unknown;
  const Split scored = searched != unknown ? searched : first_of({val, test, gallery, query});
  return present.contains(train) ? SplitRoles{train, scored, searched} : SplitRoles{scored, unknown, searched};
}

SplitRoles roles_of(const SplitFolders& folders) {
  std::set<Split> present;
  for (const auto& [name, split] : folders) present.insert(split);
  return roles_among(present);
}

// 0 for train, 1 for train_images, and 2 for cars_train.
int ornament(std::string_view name) { return split_rank(name) >= 0 ? 0 : split_named(name) != Split::unknown ? 1 : 2; }

// Where several folders could be one split, these are the plainest and then the latest: train/ rather than train_all/,
// train2017/ rather than train2014/, but both train_1/ and train_2/.
SplitFolders find_split_folders(const NameSet& names) {
  SplitFolders folders = splits_among(names);
  const auto rank = [](std::string_view name) {
    return std::tuple(ornament(name), -parse_split_name(name).year, ornament(name) == 0 ? name : "");
  };
  std::map<Split, std::string_view> best;
  for (const auto& [name, split] : folders) {
    if (!best.contains(split) || rank(name) < rank(best[split])) best[split] = name;
  }
  // Each of "query" and "gallery" is an everyday word without the other.
  const bool searches = roles_of(folders).searched != Split::unknown;
  std::erase_if(folders, [&](const auto& folder) {
    const auto [name, split] = folder;
    return rank(name) != rank(best[split]) || (!searches && (split == Split::query || split == Split::gallery));
  });
  return folders;
}

std::string_view inner_folder(Entry entry) {
  descend(entry);
  return top_folder(entry.layout());
}

// Think of boat/, car/ and train/.
bool are_classes(const Listing& listing, const SplitFolders& folders, size_t others) {
  const SplitRoles roles = roles_of(folders);
  if (roles.searched != Split::unknown) return false;
  const bool flat = std::ranges::none_of(listing.entries, [&](const Entry& entry) {
    const auto folder = folders.find(top_folder(entry.layout()));
    return folder != folders.end() && folder->second == roles.main && !inner_folder(entry).empty();
  });
  if (flat && listing.subfolders == Subfolders::classes) return true;
  if (roles.main != Split::train) return others > 0 || folders.size() < 2;
  const auto ornament_of = [&](Split split) {
    return ornament(std::ranges::find(folders, split, &SplitFolders::value_type::second)->first);
  };
  if (roles.held_out != Split::unknown) {
    return flat && others > folders.size() && ornament_of(roles.main) != ornament_of(roles.held_out);
  }
  const bool alike = std::ranges::all_of(listing.entries, [&](const Entry& entry) {  // Each has only images/, say.
    return inner_folder(entry) == inner_folder(listing.entries.front());
  });
  return others > 0 && (flat || (others > 1 && (alike || ornament_of(roles.main) > 0)));
}

// As in train/cat/ and val/cat/.
bool mark_top_splits(Listing& listing) {
  const NameSet names = top_folders(listing);
  const SplitFolders folders = find_split_folders(names);
  if (folders.empty() || are_classes(listing, folders, names.size() - splits_among(names).size())) return false;

  // train_cats/ and train_dogs/ are classes as well.
  std::map<std::string_view, std::string_view> subjects;
  NameSet taught;
  for (const auto& [name, split] : folders) {
    subjects[name] = listing.text->keep(parse_split_name(name).subject);
    if (split == Split::train) taught.insert(subjects[name]);
  }
  const bool subjects_are_classes = taught.size() > 1 && listing.subfolders != Subfolders::none;
  const Entry& any = listing.entries.front();
  listing.root_folders = 1 + static_cast<int>(std::ranges::count(any.path.substr(0, any.layout_start), '/'));
  for (Entry& entry : listing.entries) {
    const auto folder = folders.find(top_folder(entry.layout()));
    if (folder == folders.end()) continue;
    entry.split = folder->second;
    descend(entry);
    if (subjects_are_classes && entry.label.empty() && top_folder(entry.layout()).empty()) {
      entry.label = subjects[folder->first];
    }
  }
  return true;
}

// As in cat/train/ and cat/val/, where every top folder has the first, and most have the second.
void mark_inner_splits(Listing& listing, bool for_every_image) {
  std::map<std::string_view, NameSet> inside;
  for (const Entry& entry : listing.entries) {
    const std::string_view top = top_folder(entry.layout());
    if (top.empty()) continue;
    if (inner_folder(entry).empty()) return;
    inside[top].insert(inner_folder(entry));
  }
  std::map<std::string_view, SplitFolders> folders;
  size_t with_both = 0;
  for (const auto& [top, names] : inside) {
    const SplitRoles roles = roles_of(folders[top] = find_split_folders(names));
    if (roles.main != Split::train) return;
    with_both += roles.held_out != Split::unknown ? 1 : 0;
    if (roles.searched == Split::unknown || inside.size() == 1 || for_every_image) continue;
    throw InputError(fmt::format("{} holds several sets that have queries of their own. Name one, such as {}/ in it.",
                                 listing.source, top));
  }
  if (2 * with_both <= inside.size()) return;
  for (Entry& entry : listing.entries) {
    const SplitFolders& own = folders[top_folder(entry.layout())];
    if (const auto folder = own.find(inner_folder(entry)); folder != own.end()) entry.split = folder->second;
  }
}

}  // namespace

Listing split_off_validation(Listing& listing, Omissions& omissions, Listing* rest) {
  if (listing.classes_from_folders) {
    unwrap(listing);
    if (!mark_top_splits(listing)) mark_inner_splits(listing, rest != nullptr);
  }
  Listing val = listing.without_entries();
  if (rest != nullptr) *rest = val;
  std::set<Split> present;
  for (const Entry& entry : listing.entries) present.insert(entry.split);
  const SplitRoles roles = roles_among(present);

  size_t kept = 0;
  for (Entry entry : listing.entries) {
    // Queries go with their gallery.
    const bool asks = entry.split == Split::query && roles.searched != Split::unknown && rest == nullptr;
    const Split split = asks ? roles.searched : entry.split;
    if (!asks) entry.split = Split::unknown;
    if (split == roles.main) {
      listing.entries[kept++] = entry;
    } else if (split == roles.held_out && split != Split::unknown) {
      val.entries.push_back(entry);
    } else if (rest != nullptr) {
      rest->entries.push_back(entry);
    } else {
      omissions.add(listing.classes_from_folders ? "image(s) outside the training and validation folders"
                                                 : "image(s) outside the training and validation splits",
                    listing.name_of(entry));
    }
  }
  listing.entries.resize(kept);
  return val;
}

void keep_validation(Listing& listing, Omissions& omissions) {
  Listing val = split_off_validation(listing, omissions);
  if (!val.entries.empty()) {
    listing = std::move(val);
  } else if (listing.root_folders == 0) {
    for (Entry& entry : listing.entries) entry.layout_start = 0;  // What looked like wrapping may be its one class.
  }
}

}  // namespace tacit::sources
