#include "methods/identity/losses.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sstream>

#include "engine/error.h"

namespace tacit {
namespace {

using enum IdentityLoss;

std::string_view name_of(IdentityLoss loss) { return identity_loss_names[static_cast<size_t>(loss)]; }

// "name" or "name:weight"
IdentityOptions::Term parse_term(const std::string& text, const std::string& origin) {
  const size_t colon = text.find(':');
  const std::string name = text.substr(0, colon);
  const auto* found = std::ranges::find(identity_loss_names, name == "center" ? "centre" : name);
  if (found == identity_loss_names.end()) {
    throw InputError(
        fmt::format("{} names \"{}\". The losses are softmax, sphereface, cosface, arcface, focal, centre and triplet.",
                    origin, name));
  }
  Settings weight({{"weight", SettingSpec::Type::real}});
  if (colon != std::string::npos)
    weight.give("weight", text.substr(colon + 1), fmt::format("{}: {}'s weight", origin, name));
  return {static_cast<IdentityLoss>(found - identity_loss_names.begin()), weight.real("weight", 1)};
}

void parse_mix(Settings& settings, IdentityOptions& options) {
  std::string text = settings.text("loss", "cosface"), plain;
  const std::string origin = settings.origin("loss");
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  options.losses.clear();
  for (std::string word; words >> word;) {
    const IdentityOptions::Term term = parse_term(word, origin);
    if (has_loss(options, term.loss)) throw InputError(fmt::format("{} names {} twice.", origin, name_of(term.loss)));
    options.losses.push_back(term);
    plain += fmt::format("{}{}{}", plain.empty() ? "" : ",", name_of(term.loss),
                         term.weight == 1 ? "" : fmt::format(":{}", term.weight));
  }
  if (std::ranges::all_of(options.losses, [](const auto& term) { return term.weight == 0 || term.loss == centre; })) {
    throw InputError(fmt::format("{} has no loss that keeps identities apart. Add one, such as softmax.", origin));
  }
  settings.resolve_as("loss", plain);
}

int margins_in(const IdentityOptions& options) {
  return has_loss(options, sphereface) + has_loss(options, cosface) + has_loss(options, arcface);
}

void resolve_margin(Settings& settings, IdentityOptions& options) {
  if (margins_in(options) != 1) {
    if (!settings.given("margin")) return;
    throw InputError(fmt::format("{} needs exactly one of sphereface, cosface and arcface in --loss. Leave it out.",
                                 settings.origin("margin")));
  }
  const auto margin = [&](double fallback, const char* rule, const auto& suits) {
    const double value = settings.real("margin", fallback);
    if (suits(value)) return value;
    throw InputError(fmt::format("{} is {}, and must be {}.", settings.origin("margin"), value, rule));
  };
  if (has_loss(options, cosface)) {
    options.cosface_margin = margin(options.cosface_margin, "below 2 for cosface", [](double m) { return m < 2; });
  } else if (has_loss(options, arcface)) {
    options.arcface_margin =
        margin(options.arcface_margin, "radians, below pi, for arcface", [](double m) { return m < std::numbers::pi; });
  } else {
    options.sphereface_margin =
        static_cast<int>(margin(options.sphereface_margin, "1, 2, 3 or 4 for sphereface",
                                [](double m) { return m >= 1 && m <= 4 && m == std::rint(m); }));
  }
}

}  // namespace

SettingSpecs identity_loss_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {.name = "loss",
       .type = text,
       .role = result,
       .help = "softmax, sphereface, cosface (the default), arcface, focal, centre or triplet; or a mix, such as "
               "softmax,triplet,centre:0.01",
       .several = true},
      {"scale", real, result, "Multiplies the cosines of cosface and arcface (64)", 1e-3},
      {"margin", real, result, "Of cosface (0.35), arcface (0.5) or sphereface (4)"},
      {"triplet-margin", real, result, "Makes the triplet loss a hinge; at 0, the default, it is soft"},
  };
}

void resolve_losses(Settings& settings, IdentityOptions& options) {
  parse_mix(settings, options);
  resolve_margin(settings, options);
  // A normalised centre's gradient grows as its length shrinks, and a very short one is thrown far by its first step.
  if (margins_in(options) > 0) options.classifier_deviation = 0.01;
  options.scale = settings.real("scale", options.scale);
  if (settings.given("triplet-margin") && !has_loss(options, triplet)) {
    throw InputError(settings.origin("triplet-margin") + " needs triplet in --loss. Add it, or leave this out.");
  }
  if (const double margin = has_loss(options, triplet) ? settings.real("triplet-margin", 0) : 0; margin > 0) {
    options.triplet_margin = margin;
  }
}

bool has_loss(const IdentityOptions& options, IdentityLoss loss) {
  return std::ranges::count(options.losses, loss, &IdentityOptions::Term::loss) > 0;
}

Chance chance_of(const IdentityOptions& options) {
  for (const auto& [loss, weight] : options.losses) {
    if (loss == centre || loss == triplet || weight == 0) continue;
    const double handicap = loss == cosface   ? options.cosface_margin
                            : loss == arcface ? std::sin(options.arcface_margin)
                                              : 0;
    return {.loss = std::log(static_cast<double>(options.classes)) + options.scale * handicap,
            .metric = std::string(name_of(loss))};
  }
  return {};
}

}  // namespace tacit
