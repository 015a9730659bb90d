#include "data/sources/table_labels.h"

#include <fmt/core.h>

#include <unordered_set>

#include "data/sources/names.h"
#include "data/sources/table_headings.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit::sources::table {
namespace {

std::string_view without_camera(const Entry& entry) {
  return entry.label.substr(0, entry.label.size() - entry.camera_bytes);
}

// The distinct labels, each as its words between some marks.
class Vocabulary {
 public:
  Vocabulary(const std::vector<const Entry*>& examples, std::string_view marks) {
    constexpr size_t most_words = 64;  // More make a sentence.
    for (const Entry* entry : examples) {
      Words words = pieces_of(without_camera(*entry), marks);
      if (words.size() > most_words) continue;
      std::ranges::sort(words);
      for (const std::string_view word : words) ++labels_with_[word];
      if (words.size() > 1) phrases_.emplace_back(entry, words);
      labels_.insert(std::move(words));
    }
  }

  // As in "a|b" and "a|c".
  const Entry* sharing_a_word() const {
    return first_if_common([&](const Words& words) {
      return std::ranges::any_of(words, [&](std::string_view word) { return labels_with_.at(word) > 1; });
    });
  }

  // As in "16 0".
  const Entry* of_numbers() const {
    return first_if_common([](const Words& words) { return std::ranges::all_of(words, is_digits); });
  }

  // A word is a tag if to drop it leaves another label, and it is a label itself or does so for `least` labels.
  // "bear", "polar bear" and "brown bear" have none, and "cat", "cat wet", "dog" and "dog wet" have one.
  const Entry* with_a_tag(int least) const {
    std::map<std::string_view, int> added_to;
    for (const auto& [entry, words] : phrases_) {
      for (const std::string_view word : optional_words(words)) ++added_to[word];
    }
    return first_if_common([&](const Words& words) {
      return std::ranges::any_of(optional_words(words), [&](std::string_view word) {
        return added_to.at(word) >= least || labels_.contains({word});
      });
    });
  }

 private:
  Words optional_words(const Words& words) const {
    Words optional;
    for (const std::string_view word : words) {
      Words rest = words;
      std::erase(rest, word);
      if (labels_.contains(rest)) optional.push_back(word);
    }
    return optional;
  }

  // One odd name among many, such as "ski mask" beside "ski" and "mask", shows nothing.
  template <class Test>
  const Entry* first_if_common(const Test& test) const {
    const auto passes = [&](const auto& phrase) { return test(phrase.second); };
    const int64_t count = std::ranges::count_if(phrases_, passes);
    return count > 0 && 4 * count >= std::ssize(phrases_) ? std::ranges::find_if(phrases_, passes)->first : nullptr;
  }

  std::set<Words> labels_;
  std::vector<std::pair<const Entry*, Words>> phrases_;  // The labels of several words.
  std::map<std::string_view, int> labels_with_;
};

// The rows in an order that puts those of one image together, earliest first.
std::vector<std::pair<uint32_t, uint32_t>> rows_by_image(const Listing& listing) {
  std::vector<std::pair<uint32_t, uint32_t>> rows;  // A hash of the path, and the row.
  rows.reserve(listing.entries.size());
  for (const Entry& entry : listing.entries) rows.emplace_back(std::hash<std::string_view>()(entry.path), rows.size());
  std::ranges::sort(rows, [&](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::pair(listing.entries[a.second].path, a.second) < std::pair(listing.entries[b.second].path, b.second);
  });
  return rows;
}

}  // namespace

void refuse_several_labels(const Table& table, int64_t line, const std::string& evidence,
                           const std::string& other_remedy) {
  table.fail(line, fmt::format("{}, so an image has several labels, and tacit takes one class an image. Give "
                               "--label-column none to use the images without labels{}{}",
                               evidence, other_remedy.empty() ? "" : ", ", other_remedy));
}

const Entry* find_tags(const Listing& listing, std::string_view heading) {
  std::unordered_set<std::string_view> seen;
  std::vector<const Entry*> examples;
  for (const Entry& entry : listing.entries) {
    const std::string_view label = without_camera(entry);
    if (label.empty() || !seen.insert(label).second) continue;
    const bool bracketed = label.starts_with('[') && label.ends_with(']');  // A list, as Python prints it.
    if (bracketed && pieces_of(label, "[],").size() > 1) return &entry;
    examples.push_back(&entry);
  }
  const std::string name = plain_heading(heading);
  const bool says_tags = is_one_of(name, {"tags", "attributes", "attributeids", "genres", "keywords"});
  const bool plural = says_tags || name.ends_with("labels") || is_one_of(name, {"classes", "categories", "targets"});

  for (const std::string_view marks : {"|;", ",", " "}) {
    const auto has_mark = [&](const Entry* entry) { return entry->label.find_first_of(marks) != std::string::npos; };
    if (std::ranges::none_of(examples, has_mark)) continue;
    const Vocabulary vocabulary(examples, marks);
    const bool marks_a_list = says_tags || marks == "|;" || (marks == "," && plural);
    const Entry* tagged = marks_a_list ? vocabulary.sharing_a_word() : vocabulary.with_a_tag(plural ? 2 : 3);
    if (tagged == nullptr && marks != ",") tagged = vocabulary.of_numbers();
    if (tagged != nullptr) return tagged;
  }
  return nullptr;
}

void require_one_label_each(const Table& table, const Listing& listing) {
  const Entry *labelled = nullptr, *first = nullptr, *second = nullptr;
  for (const auto& [hash, row] : rows_by_image(listing)) {
    const Entry& entry = listing.entries[row];
    if (entry.label.empty()) continue;
    if (labelled == nullptr || labelled->path != entry.path) {
      labelled = &entry;
    } else if (composed(without_camera(*labelled)) != composed(without_camera(entry)) &&
               (second == nullptr || entry.line < second->line)) {
      first = labelled;
      second = &entry;
    }
  }
  if (second == nullptr) return;
  refuse_several_labels(
      table, second->line,
      fmt::format(R"({} is "{}" here and "{}" on line {})", second->path, second->label, first->label, first->line),
      "or keep one row for each image");
}

void drop_repeated_rows(Listing& listing) {
  std::set<std::pair<std::string_view, Split>> seen;
  std::erase_if(listing.entries, [&](const Entry& entry) { return !seen.emplace(entry.path, entry.split).second; });
}

void settle_minus_one(Listing& listing, Omissions& omissions) {
  int64_t count = 0;
  bool ones = false, others = false, negatives = false;
  for (const Entry& entry : listing.entries) {
    if (entry.label == "-1") {
      ++count;
    } else if (!entry.label.empty()) {
      (entry.label == "1" ? ones : others) = true;
      negatives = negatives || (entry.label.starts_with('-') && is_digits(entry.label.substr(1)));
    }
  }
  if (count == 0 || negatives || (ones && !others)) return;
  for (Entry& entry : listing.entries) {
    if (entry.label == "-1") entry.label = {};
  }
  omissions.tell({fmt::format("{} gives {} image(s) the label -1, which means no label; if -1 is a class, rename it",
                              listing.source, count)});
}

}  // namespace tacit::sources::table
