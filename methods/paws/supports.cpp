#include "methods/paws/supports.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <sstream>

#include "data/labels.h"
#include "engine/error.h"
#include "io/edit_distance.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit {
namespace {

constexpr int64_t fake_support_classes = 10;

int64_t median_class_size(const Dataset& labelled) {
  auto members = members_of_classes(labelled);
  std::ranges::sort(members, {}, &std::vector<int64_t>::size);
  return std::ssize(members[members.size() / 2]);
}

// The count nearest to `wanted`, and at least 2, with which `classes` fill a multiple of 8 rows.
int64_t round_images(int64_t classes, int64_t wanted) {
  const int64_t unit = 8 / std::gcd<int64_t>(classes, 8);
  return std::max({(wanted + (unit - 1) / 2) / unit * unit, unit, int64_t{2}});
}

// "cat=0.9,dog=0.05", or a number for every class in order. The classes that are left out get 0.
std::vector<double> parse_shares(const std::string& text, const std::vector<std::string>& classes,
                                 const std::string& origin) {
  std::vector<double> shares(classes.size());
  const bool named = text.find('=') != std::string::npos;
  if (const auto count = std::ranges::count(text, ',') + 1; !named && count != std::ssize(classes)) {
    throw InputError(
        fmt::format("{} is \"{}\", and there are {} classes. Give a share for each, name some as in {}=0.9, "
                    "or give \"labeled\".",
                    origin, text, classes.size(), classes.front()));
  }
  std::istringstream parts(text);
  size_t position = 0;
  for (std::string part; std::getline(parts, part, ','); ++position) {
    const size_t equals = part.rfind('=');
    if (named) {
      const std::string name = composed(sources::trim(part.substr(0, equals)));
      const auto nearest =
          std::ranges::min_element(classes, {}, [&](const auto& to) { return edit_distance(name, to); });
      if (*nearest != name) {
        throw InputError(
            fmt::format("{} names \"{}\", which is no class. The nearest is \"{}\".", origin, name, *nearest));
      }
      position = nearest - classes.begin();
    }
    const std::string number(sources::trim(part.substr(equals + 1)));
    const char* end = number.data() + number.size();
    double& share = shares[position];
    if (share > 0 || std::from_chars(number.data(), end, share).ptr != end || !(share >= 1e-9 && share <= 1e9)) {
      throw InputError(fmt::format("{} has \"{}\". Give a class one share, as a number above 0.", origin, part));
    }
  }
  return shares;
}

}  // namespace

SettingSpecs support_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {"shards", integer, result,
       "Parts of a step's supports, as suncet has one on each GPU; default: 1, or with --fname the first launch's "
       "ranks",
       1, 65536},
      {"classes-per-batch", integer, result, "Classes among each shard's supports", 1, 65536},
      {"support-images", integer, result, "Images of each such class in each shard", 1, 65536},
      {"disjoint-classes", flag, result, "Give each shard classes of its own"},
  };
}

ClassBatch resolve_supports(Settings& settings, const Dataset* labelled, int64_t wanted, Ranks ranks) {
  ClassBatch batch{.shards = settings.integer("shards", 1), .disjoint = settings.flag("disjoint-classes")};
  const int64_t sets = batch.disjoint ? batch.shards : 1;
  const int64_t classes = labelled ? std::ssize(labelled->classes()) : fake_support_classes;
  // Unless the user lays them out, the rows are a round number, which the usual counts of ranks divide.
  const bool round = !settings.given("shards") && !settings.given("support-images");
  int64_t at_once = std::max<int64_t>(std::min(classes, wanted / 2) / sets, 1);
  while (round && at_once * round_images(at_once, 2) > 2 * wanted) --at_once;
  batch.classes = settings.integer("classes-per-batch", at_once);
  if (labelled && batch.distinct_classes() > classes) {
    throw InputError(fmt::format(
        "{} is {}{}, and the labelled images have {} classes. {}", settings.origin("classes-per-batch"), batch.classes,
        sets > 1 ? fmt::format(" for each of {} shards with disjoint classes", sets) : "", classes,
        classes >= sets ? fmt::format("Lower it to {}.", classes / sets) : "Let the shards share their classes."));
  }
  if (batch.distinct_classes() < 2) {
    throw InputError(settings.origin("classes-per-batch") + " is 1, which leaves nothing to tell apart. Raise it.");
  }
  // Each support has another of its class, even if that is a second view of the same image.
  const int64_t sharers = batch.shards / sets, most = labelled ? median_class_size(*labelled) : wanted;
  const int64_t per_class = std::max<int64_t>(std::min(wanted / batch.distinct_classes(), most), 2);
  batch.images =
      settings.integer("support-images", round ? round_images(batch.classes, per_class) : ceil_div(per_class, sharers));
  if (batch.rows() % ranks.count != 0) {
    const int64_t unit = ranks.count / std::gcd<int64_t>(ranks.count, batch.shards * batch.classes);
    throw InputError(fmt::format(
        "a step's {} labelled images cannot be split evenly over {} ranks. Use a number of ranks that divides them, or "
        "start a run with --support-images {}.",
        batch.rows(), ranks.count, ceil_div(batch.images, unit) * unit));
  }
  return batch;
}

std::vector<double> resolve_prior(Settings& settings, const Dataset& labelled) {
  if (settings.text("prior", "uniform") == "uniform") return {};
  const std::string text = settings.text("prior");
  std::vector<double> shares;
  if (text == "labeled") {
    for (const auto& members : members_of_classes(labelled)) shares.push_back(static_cast<double>(members.size()));
  } else {
    shares = parse_shares(text, labelled.classes(), settings.origin("prior"));
  }
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  const auto unnamed = static_cast<double>(std::ranges::count(shares, 0.0));
  if (unnamed > 0 && total >= 1) {
    throw InputError(fmt::format("{} sums to {:g}, and leaves nothing for the other classes. Keep the sum below 1.",
                                 settings.origin("prior"), total));
  }
  for (double& share : shares) share = unnamed == 0 ? share / total : share > 0 ? share : (1 - total) / unnamed;
  return shares;
}

}  // namespace tacit
