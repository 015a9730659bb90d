#include "weights/chosen_network.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "engine/error.h"
#include "io/stored_array.h"
#include "io/text.h"

namespace tacit {
namespace {

// In the order of preference.
enum class NetworkRole : uint8_t { preferred_teacher, trained, unnamed, average };

bool has_word(std::string_view prefix, std::initializer_list<std::string_view> words) {
  for (size_t start = 0, end = 0; end != prefix.npos; start = end + 1) {
    end = prefix.find_first_of("._-[]", start);
    if (sources::is_one_of(prefix.substr(start, end - start), words)) return true;
  }
  return false;
}

NetworkRole role_of_network(std::string_view prefix, bool prefers_teacher) {
  if (mentions(prefix, "teacher")) return prefers_teacher ? NetworkRole::preferred_teacher : NetworkRole::average;
  if (mentions(prefix, "momentum") ||
      has_word(prefix, {"ema", "k", "key", "target", "offline", "swa", "average", "averaged", "shadow", "callbacks"})) {
    return NetworkRole::average;
  }
  return has_word(prefix, {"online", "student", "query", "q"}) ? NetworkRole::trained : NetworkRole::unnamed;
}

// Whether two networks have tensors of the same names, and all of those are `alike`.
bool networks_agree(const NamedArrays& tensors, const std::string& one, const std::string& other, auto alike) {
  bool compared = false;
  for (auto at = tensors.lower_bound(one); at != tensors.end() && at->first.starts_with(one); ++at) {
    const auto twin = tensors.find(other + at->first.substr(one.size()));
    if (twin == tensors.end()) continue;
    if (!alike(at->second, twin->second)) return false;
    compared = true;
  }
  return compared;
}

// A teacher of another shape was only distilled from.
bool teacher_is_average(const std::set<std::string>& prefixes, const NamedArrays& tensors) {
  const auto named = [&](const char* word) {
    return std::ranges::find_if(prefixes, [&](const std::string& prefix) { return mentions(prefix, word); });
  };
  const auto teacher = named("teacher"), student = named("student");
  return teacher == prefixes.end() || student == prefixes.end() ||
         networks_agree(tensors, *teacher, *student, [](const Array& a, const Array& b) { return a.shape == b.shape; });
}

}  // namespace

void choose_network(ForeignNetwork& network, const NetworkCandidates& candidates, const NamedArrays& tensors,
                    std::string_view file) {
  constexpr size_t most_networks = 256;
  if (candidates.prefixes.size() > most_networks) {
    throw InputError(fmt::format("{} holds over {} networks. Save the one to use on its own.", file, most_networks));
  }
  const bool prefers_teacher = candidates.prefers_teacher && teacher_is_average(candidates.prefixes, tensors);
  const auto rank = [&](const std::string& prefix) {
    int place = -1;  // In a list, as in "models[1].".
    std::string_view rest = std::string_view(prefix).substr(std::min(prefix.find('['), prefix.size()));
    take(rest, "[", place);
    return std::tuple(place >= 0, role_of_network(prefix, prefers_teacher), place, candidates.numbered.contains(prefix),
                      !prefix.starts_with("state_dict."));
  };
  network.prefix = std::ranges::min(candidates.prefixes, {}, rank);
  for (const std::string& other : candidates.prefixes) {
    if (other == network.prefix) continue;
    if (rank(other) == rank(network.prefix) && !networks_agree(tensors, network.prefix, other, std::equal_to())) {
      throw InputError(fmt::format(R"({} holds several {}s, under "{}" and "{}". Save the one to use on its own.)",
                                   file, candidates.kind, printable(network.prefix), printable(other)));
    }
    network.passed_over.push_back(other);
  }
}

}  // namespace tacit
