#include "run/scored_set.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "run/config_file.h"
#include "run/migrations.h"
#include "run/run_log.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

bool is_scoring(const Settings& settings, const std::string& name) {
  const auto spec = std::ranges::find(settings.specs(), name, &SettingSpec::name);
  return spec != settings.specs().end() && spec->role == SettingSpec::Role::scoring;
}

// Of a config.json or a scored-on.json. A flag that is off counts as absent.
SettingTexts scoring_in(const fs::path& file, const Settings& settings) try {
  SettingTexts texts;
  for (const ConfigEntry& entry : read_config_sections(file)) {
    const bool wanted = entry.key == "digest" || is_scoring(settings, entry.key);
    if (wanted && entry.value && entry.value != "false") texts[entry.key] = *entry.value;
  }
  return texts;
} catch (const InputError&) {
  return {};
}

// Where both have a digest, the images may have moved.
bool same_scoring(SettingTexts a, SettingTexts b) {
  const char* ignored = a.contains("digest") && b.contains("digest") ? "val" : "digest";
  a.erase(ignored);
  b.erase(ignored);
  return a == b;
}

void write_scoring(const fs::path& path, const SettingTexts& texts) {
  write_config_file(path, {texts.begin(), texts.end()});
}

std::string earlier_scores_name(int64_t number) { return fmt::format("scores-{}.csv", number); }

}  // namespace

void keep_scores_with_their_set(const fs::path& run, const Dataset* val, const Settings& settings, Observer& observer) {
  SettingTexts now{{"digest", fmt::format("{:016x}", val ? val->digest() : 0)}};
  if (val == nullptr && settings.given("val")) now.clear();  // Pairs are known by their path.
  for (const auto& [name, value] : settings.resolved()) {
    if (is_scoring(settings, name) && to_text(value) != "false") now[name] = to_text(value);
  }
  const fs::path record = run / "scored-on.json";
  const SettingTexts before = scoring_in(fs::exists(record) ? record : first_format::scoring_record(run), settings);
  if (!same_scoring(before, now) && !read_scores(run, INT64_MAX).empty()) {
    const std::vector<int64_t> taken = numbered_files(run, earlier_scores_name);
    const int64_t number = taken.empty() ? 1 : taken.front() + 1;
    write_scoring(run / fmt::format("scored-on-{}.json", number), before);
    fs::rename(run / RunLog::scores_file, run / earlier_scores_name(number));
    observer.note(fmt::format("score   on another set than before, whose scores are now in {}",
                              (run / earlier_scores_name(number)).string()));
  }
  write_scoring(record, now);
}

}  // namespace tacit
