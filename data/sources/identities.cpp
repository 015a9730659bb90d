#include "data/sources/identities.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "data/sources/listing.h"
#include "engine/error.h"
#include "io/unicode.h"

namespace tacit {
namespace {

void require_listed_file(const Dataset& data, int64_t index, const IdentityRecord& identity_of) {
  if (std::error_code error; identity_of.list.empty() || std::filesystem::exists(data.name(index), error)) return;
  throw InputError(fmt::format("{}, line {}: cannot find {}. Correct or remove the line.", identity_of.list,
                               identity_of.line, data.name(index)));
}

}  // namespace

DatasetPtr by_identity(const DatasetPtr& data, const IdentityRules& rules, std::vector<std::string>& notes) {
  sources::Omissions omissions;
  std::map<std::string_view, std::vector<int64_t>, decltype(&sources::class_precedes)> images_of(
      sources::class_precedes);
  // An identity takes its place in the order by its first spelling.
  std::unordered_map<std::string, std::string_view> spelling_of;
  for (int64_t index = 0; index < data->size(); ++index) {
    const IdentityRecord identity_of = data->identity_of(index);
    require_listed_file(*data, index, identity_of);
    if (!identity_of.identity.empty()) {
      const auto spelling = spelling_of.try_emplace(composed(identity_of.identity), identity_of.identity).first;
      images_of[spelling->second].push_back(index);
    } else {
      omissions.add(fmt::format("image(s) of {} with no identity", rules.flag),
                    identity_of.list.empty() ? data->name(index)
                                             : fmt::format("{}, line {}", identity_of.list, identity_of.line));
    }
  }

  // Where they are the set's classes, they keep that order, which the labels' composed forms no longer show.
  std::vector<std::pair<std::string_view, std::vector<int64_t>>> ordered(images_of.begin(), images_of.end());
  const auto label_of = [&](const auto& group) { return data->label(group.second.front()); };
  const auto is_class = [&](const auto& group) {
    return label_of(group) >= 0 && data->classes()[label_of(group)] == group.first;
  };
  if (std::ranges::all_of(ordered, is_class)) std::ranges::sort(ordered, {}, label_of);

  std::vector<std::string> identities;
  std::vector<int> labels(data->size(), -1);
  for (const auto& [identity, images] : ordered) {
    if (std::ssize(images) < rules.least_images) {
      omissions.add(fmt::format("identities with fewer than {} images", rules.least_images), identity);
      continue;
    }
    for (const int64_t index : images) labels[index] = static_cast<int>(identities.size());
    identities.push_back(composed(identity));
  }
  if (std::ssize(identities) < rules.least_identities) {
    throw InputError(fmt::format(
        "{} has {} identities{}, and {} or more are needed. Give each a folder, or list \"path label [camera]\" with "
        "quotes around a label that has spaces.",
        rules.flag, identities.size(),
        rules.least_images > 1 ? fmt::format(" with {} images or more", rules.least_images) : "",
        rules.least_identities));
  }
  std::ranges::move(omissions.notes(), std::back_inserter(notes));

  std::vector<int64_t> kept;
  for (int64_t index = 0; index < data->size(); ++index) {
    if (labels[index] >= 0) kept.push_back(index);
  }
  std::erase(labels, -1);
  return subset(data, std::move(kept), std::move(labels), std::move(identities));
}

}  // namespace tacit
