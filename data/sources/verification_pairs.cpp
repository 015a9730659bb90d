#include "data/sources/verification_pairs.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <optional>
#include <unordered_map>

#include "data/sources/cells.h"
#include "engine/error.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using sources::Cells;
using sources::Line;

constexpr int64_t default_folds = 10, ambiguous = -1;

// A whole number, which a spreadsheet may have written as 3.0.
std::optional<int64_t> number_in(std::string_view text) {
  if (text.ends_with(".0") || text.ends_with(",0")) text.remove_suffix(2);
  int64_t value = 0;
  if (!sources::is_digits(text) || std::from_chars(text.begin(), text.end(), value).ec != std::errc()) return {};
  return value;
}

// With spaces alone, the first of two paths ends where a word ends as an image's name does.
Cells fields_of(std::string_view line) {
  line = sources::clean(line);
  Cells fields, rest;
  for (const char separator : {'\t', ';', ',', '|'}) {
    sources::split(line, separator, fields);
    std::erase(fields, "");
    if (fields.size() > 1) return fields;
    if (fields.empty()) return {};
  }
  size_t end = line.find(' ');
  while (end != std::string_view::npos && !sources::has_image_extension(line.substr(0, end))) {
    end = line.find(' ', end + 1);
  }
  sources::split(line.substr(0, end), ' ', fields);
  if (end != std::string_view::npos) sources::split(line.substr(end), ' ', rest);
  fields.insert(fields.end(), rest.begin(), rest.end());
  std::erase(fields, "");
  return fields;
}

class PairsReader {
 public:
  PairsReader(const fs::path& path, const Dataset& images) : path_(path), images_(images) {
    for (int64_t index = 0; index < images.size(); ++index) {
      const fs::path name = images.name(index);
      const std::string &identity = images.classes()[images.label(index)], stem = name.stem();
      know(fs::absolute(name).lexically_normal(), index);
      know(identity + '/' + name.filename().string(), index);
      if (const auto number = number_in(stem.substr(stem.find_last_not_of("0123456789") + 1))) {
        know(numbered(identity, *number), index);
      }
    }
  }

  std::vector<VerificationPair> read() {
    const sources::TextFile text(path_, "a text file of pairs. Check --pairs");
    std::vector<VerificationPair> pairs;
    while (text.next(line_)) {
      const Cells fields = fields_of(line_.text);
      if (fields.empty() || fields[0].starts_with('#')) continue;
      if (!pairs.empty() || !take_as_header(fields)) pairs.push_back(pair_of(fields));
    }
    deal_to_folds(pairs);
    return pairs;
  }

 private:
  static std::string numbered(const std::string& identity, int64_t number) {
    return fmt::format("{}\n{}", identity, number);
  }

  void know(const std::string& key, int64_t index) {
    const auto [entry, is_new] = index_of_.emplace(composed(key), index);
    if (!is_new && images_.name(entry->second == ambiguous ? index : entry->second) != images_.name(index)) {
      entry->second = ambiguous;
    }
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(fmt::format("{}, line {}: {}.", path_.string(), line_.number, cause));
  }

  // The counts, or a row of headings.
  bool take_as_header(const Cells& fields) {
    if (fields.size() == 2 && number_in(fields[0]) && number_in(fields[1])) {
      folds_ = number_in(fields[0]).value_or(0);
      matches_per_fold_ = number_in(fields[1]).value_or(0);
      if (folds_ < 2) fail("there must be two folds or more");
      return true;
    }
    return fields.size() == 1 || std::ranges::none_of(fields, [](const std::string& field) {
             return number_in(field) || sources::has_image_extension(field);
           });
  }

  int64_t find(std::initializer_list<std::string> keys, const std::string& described) const {
    for (const std::string& key : keys) {
      const auto found = index_of_.find(composed(key));
      if (found == index_of_.end()) continue;
      if (found->second == ambiguous) fail(fmt::format("more than one image could be {}. Give whole paths", described));
      return found->second;
    }
    fail(fmt::format("--val has no {}. Give the images that these pairs are from", described));
  }

  int64_t by_number(const std::string& name, const std::string& word) const {
    const std::optional<int64_t> number = number_in(word);
    if (!number) fail(fmt::format("\"{}\" is not an image's number", word));
    return find({numbered(name, *number)}, fmt::format("image {} of \"{}\"", *number, name));
  }

  int64_t by_path(const std::string& written) const {
    std::string path = written;
    std::ranges::replace(path, '\\', '/');
    return find({written, path, fs::absolute(path_.parent_path() / path).lexically_normal(),
                 fs::absolute(path).lexically_normal()},
                written);
  }

  VerificationPair pair_of(const Cells& fields) const {
    const size_t count = fields.size();
    if (count < 2 || count > 3 || !sources::has_image_extension(fields[0])) {
      if (count == 3) return {by_number(fields[0], fields[1]), by_number(fields[0], fields[2]), true};
      if (count == 4) {
        return {by_number(fields[0], fields[1]), by_number(fields[2], fields[3]),
                composed(fields[0]) == composed(fields[2])};
      }
      fail(R"(a pair is "name i j", "name i other j", or two paths and perhaps a 1 or 0)");
    }
    const int64_t first = by_path(fields[0]), second = by_path(fields[1]);
    if (count == 2) return {first, second, images_.label(first) == images_.label(second)};
    const bool same = number_in(fields[2]) == 1 || sources::is_one_of(fields[2], {"true"});
    if (!same && number_in(fields[2]) != 0 && !sources::is_one_of(fields[2], {"false", "-1"})) {
      fail(fmt::format("\"{}\" must be 1 for one identity, or 0 for two", fields[2]));
    }
    return {first, second, same};
  }

  void deal_to_folds(std::vector<VerificationPair>& pairs) const {
    const int64_t matches = std::ranges::count(pairs, true, &VerificationPair::same);
    const std::array<int64_t, 2> totals{std::ssize(pairs) - matches, matches};
    if (matches_per_fold_ > 0 &&
        (totals[0] != matches || matches % folds_ != 0 || matches / folds_ != matches_per_fold_)) {
      throw InputError(
          fmt::format("{} starts with {} folds of {} pairs of each kind, and has {} that match and {} "
                      "that do not. Is it cut short?",
                      path_.string(), folds_, matches_per_fold_, matches, totals[0]));
    }
    if (std::ranges::min(totals) < folds_) {
      throw InputError(fmt::format("{} has {} pairs that match and {} that do not, and {} folds need as many of each.",
                                   path_.string(), matches, totals[0], folds_));
    }
    std::array<int64_t, 2> dealt{};
    for (VerificationPair& pair : pairs) pair.fold = static_cast<int>(dealt[pair.same]++ * folds_ / totals[pair.same]);
  }

  const fs::path& path_;
  const Dataset& images_;
  std::unordered_map<std::string, int64_t> index_of_;
  Line line_;
  int64_t folds_ = default_folds, matches_per_fold_ = 0;
};

}  // namespace

std::vector<VerificationPair> read_verification_pairs(const fs::path& path, const Dataset& images) {
  return PairsReader(path, images).read();
}

}  // namespace tacit
