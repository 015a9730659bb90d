// What the folders in a listing's paths mean: splits, classes, or mere wrapping.
#include <fmt/core.h>

#include <unordered_set>

#include "data/sources/listing.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

using Names = std::unordered_set<std::string_view>;

void descend(Entry& entry) { entry.layout_start += static_cast<int32_t>(top_folder(entry.layout()).size()) + 1; }

// Steps into any folder that holds everything, unless it is one of `classes`.
void unwrap(Listing& listing, const Names& classes = {}) {
  while (!listing.entries.empty()) {
    const std::string_view wrapper = top_folder(listing.entries.front().layout());
    const auto inside = [&](const Entry& entry) { return top_folder(entry.layout()) == wrapper; };
    if (wrapper.empty() || classes.contains(wrapper) || !std::ranges::all_of(listing.entries, inside)) return;
    std::ranges::for_each(listing.entries, descend);
  }
}

// The name of the top folder with this rank as a split, or nothing.
std::string_view find_split(const Listing& listing, int rank) {
  std::string_view previous;
  for (const Entry& entry : listing.entries) {
    const std::string_view top = top_folder(entry.layout());
    if (top != previous && split_rank(top) == rank) return top;
    previous = top;
  }
  return {};
}

// Whether `folder` has no subfolders, and has neighbours: think of boat/, car/ and train/.
bool is_class(const Listing& listing, std::string_view folder) {
  bool neighbours = false;
  for (const Entry& entry : listing.entries) {
    const std::string_view top = top_folder(entry.layout());
    if (top == folder && !top_folder(entry.layout().substr(top.size() + 1)).empty()) return false;
    neighbours = neighbours || (!top.empty() && top != folder);
  }
  return neighbours;
}

void label_by_folder(Listing& listing) {
  for (Entry& entry : listing.entries) entry.label = top_folder(entry.layout());
}

bool has_labels(const Listing& listing) {
  return std::ranges::any_of(listing.entries, [](const Entry& entry) { return !entry.label.empty(); });
}

Names labels_of(const Listing& listing) {
  Names labels;
  for (const Entry& entry : listing.entries) labels.insert(entry.label);
  labels.erase("");
  return labels;
}

// Takes folders for classes if there are two or more, or if the one is among `known`.
void infer_labels(Listing& listing, const Names& known) {
  if (!listing.classes_from_folders || has_labels(listing)) return;
  listing.labelled_by_folder = true;
  unwrap(listing, known);
  label_by_folder(listing);
  const Names labels = labels_of(listing);
  if (labels.size() != 1 || known.contains(*labels.begin())) return;
  for (Entry& entry : listing.entries) entry.label = {};
}

}  // namespace

void Omissions::add(std::string_view what, std::string_view example) {
  const auto kind = std::ranges::find(kinds_, what, &Kind::what);
  if (kind == kinds_.end()) {
    kinds_.push_back({std::string(what), std::string(example), 1});
    return;
  }
  ++kind->count;
  if (example < kind->example) kind->example = example;  // The same on every file system.
}

std::vector<std::string> Omissions::notes() const {
  std::vector<std::string> notes = told_;
  for (const auto& [what, example, count] : kinds_) {
    notes.push_back(fmt::format("left out {} {}{} {}", count, what, count == 1 ? ":" : ", such as", example));
  }
  return notes;
}

Listing split_off_validation(Listing& listing, Omissions& omissions, Listing* rest) {
  Listing val{listing.source, listing.folder, listing.shards, {}, listing.text};
  if (rest != nullptr) *rest = val;
  if (!listing.classes_from_folders) return val;
  unwrap(listing);
  const std::string_view train_name = find_split(listing, 0);
  if (train_name.empty()) return val;
  std::string_view val_name = find_split(listing, 1);
  if (val_name.empty()) val_name = find_split(listing, 2);
  if (val_name.empty() && is_class(listing, train_name)) return val;

  size_t kept = 0;
  for (Entry entry : listing.entries) {
    const std::string_view top = top_folder(entry.layout());
    if (top.empty() || (top != train_name && top != val_name)) {
      if (rest != nullptr) {
        rest->entries.push_back(entry);
      } else {
        omissions.add("image(s) outside the training and validation folders", listing.folder + std::string(entry.path));
      }
      continue;
    }
    descend(entry);
    if (top == train_name) {
      listing.entries[kept++] = entry;
    } else {
      val.entries.push_back(entry);
    }
  }
  listing.entries.resize(kept);
  for (Listing* split : {&listing, &val}) {
    if (!split->entries.empty()) split->root_bytes = split->entries.front().layout_start;
  }
  return val;
}

void keep_validation(Listing& listing, Omissions& omissions) {
  Listing val = split_off_validation(listing, omissions);
  if (!val.entries.empty()) {
    listing = std::move(val);
    return;
  }
  for (Entry& entry : listing.entries) entry.layout_start = 0;  // What looked like wrapping may be its one class.
}

std::vector<std::string> find_classes(Listing& train, Listing& val) {
  infer_labels(train, {});
  Names labels = labels_of(train);
  infer_labels(val, labels);
  labels.merge(labels_of(val));
  std::vector<std::string> classes(labels.begin(), labels.end());
  std::ranges::sort(classes, class_precedes);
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
