// Where a listing's labels come from, if it has none of its own: its folders, or its files' names.
#include "data/sources/layout.h"

#include <fmt/core.h>

#include <unordered_map>

#include "data/sources/reid.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit::sources {
namespace {

using ClassSet = std::unordered_set<std::string>;  // In Unicode's composed form.

bool has_labels(const Listing& listing) {
  return std::ranges::any_of(listing.entries, [](const Entry& entry) { return !entry.label.empty(); });
}

// Takes folders for classes if there are two or more, or if the one is among `known`.
void label_by_folder(Listing& listing, const ClassSet& known, Omissions& omissions) {
  const auto is_known = [&](std::string_view name) { return known.contains(composed(name)); };
  for (;; std::ranges::for_each(listing.entries, descend)) {
    unwrap(listing, known);
    const NameSet folders = top_folders(listing);
    if (std::ranges::any_of(folders, is_known)) break;
    if (folders.size() < 2) return;
    if (listing.subfolders == Subfolders::classes || !folders_are_chunks(listing, omissions)) break;
    listing.labelled_by_folder = false;
  }
  listing.labelled_by_folder = true;
  for (Entry& entry : listing.entries) entry.label = top_folder(entry.layout());
}

void infer_labels(Listing& listing, const ClassSet& known, Omissions& omissions) {
  const bool is_reid = read_cameras_from_names(listing, omissions);
  if (!listing.classes_from_folders || has_labels(listing)) return;
  if (listing.subfolders != Subfolders::none) {
    if (is_reid) listing.subfolders = Subfolders::classes;  // 0000/ and 0001/ are people.
    listing.labelled_by_folder = true;
    label_by_folder(listing, known, omissions);
  }
  if (is_reid) label_identities(listing, !has_labels(listing));
}

// Gives each label its composed form, and adds those that are new to `spellings`, with a form that they had.
void compose_labels(Listing& listing, std::unordered_map<std::string_view, std::string_view>& spellings) {
  std::unordered_map<std::string_view, std::string_view> forms{{"", ""}};
  for (Entry& entry : listing.entries) {
    const auto [form, is_new] = forms.try_emplace(entry.label);
    if (is_new) {
      form->second = listing.text->keep(composed(entry.label));
      spellings.try_emplace(form->second, entry.label);
    }
    entry.label = form->second;
  }
}

}  // namespace

void descend(Entry& entry) { entry.layout_start += static_cast<int32_t>(entry.layout().find('/') + 1); }

void unwrap(Listing& listing, const ClassSet& classes) {
  while (!listing.entries.empty()) {
    const std::string_view wrapper = top_folder(listing.entries.front().layout());
    const auto inside = [&](const Entry& entry) { return top_folder(entry.layout()) == wrapper; };
    if (wrapper.empty() || classes.contains(composed(wrapper)) || !std::ranges::all_of(listing.entries, inside)) return;
    std::ranges::for_each(listing.entries, descend);
  }
}

NameSet top_folders(const Listing& listing) {
  NameSet folders;
  for (std::string_view previous; const Entry& entry : listing.entries) {
    const std::string_view top = top_folder(entry.layout());
    if (top != previous && !top.empty()) folders.insert(top);
    previous = top;
  }
  return folders;
}

void label_by_annotations(Listing& listing, size_t first, std::string_view path, std::string_view text) {
  std::unordered_map<std::string_view, std::string_view> labels;
  const auto take = [](std::string_view& from, const char* separators) {
    const std::string_view piece = from.substr(0, from.find_first_of(separators));
    from.remove_prefix(std::min(piece.size() + 1, from.size()));
    return piece;
  };
  while (!text.empty()) {
    std::string_view line = take(text, "\r\n");
    const std::string_view name = take(line, "\t ");
    labels[name] = take(line, "\t ");
  }
  const std::string beside(folder_part(path)), below = beside + "images/";
  for (size_t i = first; i < listing.entries.size(); ++i) {
    Entry& entry = listing.entries[i];
    if (folder_part(entry.path) != beside && folder_part(entry.path) != below) continue;
    const auto label = labels.find(file_name(entry.path));
    if (label != labels.end()) entry.label = listing.text->keep(label->second);
  }
}

std::vector<std::string> find_classes(Listing& train, Listing& val, Omissions& omissions) {
  std::unordered_map<std::string_view, std::string_view> spellings;
  infer_labels(train, {}, omissions);
  compose_labels(train, spellings);
  ClassSet known;
  for (const auto& [name, spelling] : spellings) known.emplace(name);
  infer_labels(val, known, omissions);
  compose_labels(val, spellings);
  if (val.classes_from_folders && !known.empty() && !val.entries.empty() && !has_labels(val)) {
    omissions.tell(
        {fmt::format("the validation images, such as {}, have no labels. Sort them into a folder for each "
                     "class, or give --val a table of their paths and labels",
                     val.name_of(val.entries.front()))});
  }

  std::vector<std::string> classes;
  classes.reserve(spellings.size());
  for (const auto& [name, spelling] : spellings) classes.emplace_back(name);
  // By the names as they are stored, since checkpoints depend on the order.
  std::ranges::sort(classes, class_precedes, [&](const std::string& name) { return spellings.at(name); });
  return classes;
}

bool class_precedes(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view name) {
    const std::string_view digits =
        is_digits(name) ? name.substr(std::min(name.find_first_not_of('0'), name.size())) : "";
    return std::tuple(!is_digits(name), digits.size(), digits, name);
  };
  return key(a) < key(b);
}

}  // namespace tacit::sources
