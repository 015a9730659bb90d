#include "methods/evaluation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "data/pairs/pair_files.h"
#include "dist/together.h"
#include "evaluate/open_images.h"
#include "methods/registry.h"
#include "run/scores.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

bool fits_a_name(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; }

std::string name_after(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  std::string name = (whole.has_filename() ? whole : whole.parent_path()).stem();
  std::ranges::replace_if(name, std::not_fn(fits_a_name), '_');
  return name.empty() ? "val" : name;
}

// Of "[NAME=]PATH,[NAME=]PATH,...". A path that exists is taken whole, whatever it holds.
std::vector<std::pair<std::string, fs::path>> parse_sets(const std::string& text) {
  if (std::error_code absent; fs::exists(text, absent)) return {{name_after(text), text}};
  std::vector<std::pair<std::string, fs::path>> sets;
  std::istringstream entries(text);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const size_t end = std::ranges::find_if_not(entry, fits_a_name) - entry.begin();
    const bool named = end > 0 && entry[end] == '=';
    const fs::path path = named ? entry.substr(end + 1) : entry;
    if (path.empty()) throw Shared<InputError>("--val has an empty entry. Write each as PATH or NAME=PATH.");
    const std::string name = named ? entry.substr(0, end) : name_after(path);
    if (std::ranges::any_of(sets, [&](const auto& set) { return set.first == name; })) {
      throw Shared<InputError>(
          fmt::format("--val has two sets called \"{}\". Name them, as in --val a=PATH --val b=PATH.", name));
    }
    sets.emplace_back(name, path);
  }
  return sets;
}

DatasetPtr part_to_score(const Splits& data) { return has_labels(data.val) ? data.val : data.train; }

bool has_setting(const SettingSpecs& specs, const std::string& name) {
  return std::ranges::count(specs, name, &SettingSpec::name) > 0;
}

// As in "an identity run".
std::string run_of(const Method& method) {
  if (method.name.empty()) return "imported weights";
  return fmt::format("{} {} run", method.name.find_first_of("aeiou") == 0 ? "an" : "a", method.name);
}

SettingSpecs settings_of_scorers() {
  SettingSpecs specs;
  for (const Method& method : all_methods()) {
    for (const SettingSpec& spec : method.evaluation_settings) {
      if (!has_setting(specs, spec.name)) specs.push_back(spec);
    }
  }
  return specs;
}

}  // namespace

SettingSpecs evaluation_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs sets{
      {.name = "val",
       .type = text,
       .role = launch,
       .help = "Labelled images or pairs to score on, as PATH or NAME=PATH; may be repeated; default: the run's own",
       .several = true},
      {"data", path, launch, "Labelled images in place of the run's own; their validation split is scored"}};
  return joined({embedder_settings(), sets, settings_of_scorers()});
}

Evaluation::Evaluation(const Session& session, Settings& settings)
    : session(session), settings(settings), voters(open_voters(settings, session.world, session.observer)) {
  const bool data_is_pairs = settings.given("data") && holds_pairs(settings.path("data"));
  if (settings.given("data") && !data_is_pairs) data = open_labelled(settings.path("data"), "--data");
  if (settings.given("val")) {
    for (const auto& [name, path] : parse_sets(settings.text("val"))) {
      sets.push_back(holds_pairs(path) ? Set{{name}, nullptr, path} : Set{{name}, open_set(path, "--val")});
    }
  } else if (data_is_pairs) {
    sets.push_back({{"val"}, nullptr, settings.path("data")});
  } else if (data.train) {
    sets.push_back({{has_labels(data.val) ? "val" : "train"}, part_to_score(data)});
  }
}

void Evaluation::set_up(const Checkpoint& first) {
  const Method& method = run_.emplace(settings, first, session.world).method();
  const bool pairs = method.reads_pairs;
  for (const Set& set : sets) {
    if (pairs == (set.images == nullptr)) continue;
    throw Shared<InputError>(fmt::format("the set \"{}\" holds {}, and the run in --load needs {}.", set.name,
                                         pairs ? "images" : "pairs",
                                         pairs ? "pairs with their flow" : "labelled images"));
  }
  SettingSpecs of_others = settings_of_scorers();
  std::erase_if(of_others, [&](const SettingSpec& spec) { return has_setting(method.evaluation_settings, spec.name); });
  refuse(of_others);
  scorer_ = method.scorer(*this, first);
}

void Evaluation::score(Checkpoint checkpoint) {
  if (!scorer_) set_up(checkpoint);
  step_ = checkpoint.step;
  scorer_(std::move(checkpoint));
  for (const Set& set : sets) {
    tell_scores(session.observer, set.scores,
                fmt::format("at step {}, on {} ({} {})", step_, set.name, set.count, set.images ? "images" : "pairs"));
  }
}

std::vector<DatasetPtr> Evaluation::images() const {
  std::vector<DatasetPtr> all(sets.size());
  std::ranges::transform(sets, all.begin(), &Set::images);
  return all;
}

EvaluationResult Evaluation::result() const { return {step_, {sets.begin(), sets.end()}}; }

Splits Evaluation::open_labelled(const fs::path& path, const std::string& flag) const {
  Splits opened = open_images(path, flag, settings, session.world, session.observer);
  if (has_labels(part_to_score(opened))) return opened;
  throw Shared<InputError>(
      fmt::format("{} {} has no labels to score with. Sort it into class folders.", flag, path.string()));
}

DatasetPtr Evaluation::open_set(const fs::path& path, const std::string& flag) const {
  return part_to_score(open_labelled(path, flag));
}

void Evaluation::refuse(const SettingSpecs& specs) const {
  for (const SettingSpec& spec : specs) {
    if (!settings.given(spec.name)) continue;
    std::vector<Method> takers = all_methods();
    std::erase_if(takers, [&](const Method& method) { return !has_setting(method.evaluation_settings, spec.name); });
    throw Shared<InputError>(
        fmt::format("--{} {}. Leave it out.", spec.name,
                    takers.size() == 1 ? "needs " + run_of(takers[0]) : "is not for " + run_of(run_->method())));
  }
}

EvaluationResult evaluate_once(const Session& session, Settings& settings) {
  Evaluation evaluation(session, settings);
  evaluation.score(load_weights_on_all_ranks(settings.path("load"), "--load", session.world, session.observer));
  if (evaluation.sets.size() == 1) tell_parts(session.observer, evaluation.sets[0].scores);
  return evaluation.result();
}

}  // namespace tacit
