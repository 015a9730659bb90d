#include "weights/hub_start.h"

#include <fmt/core.h>

#include <algorithm>

#include "dist/together.h"
#include "engine/random.h"
#include "io/json.h"
#include "io/output_file.h"
#include "weights/model_folder.h"
#include "weights/shards.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

fs::path start_record_in(const fs::path& run) { return run / "start-weights.json"; }
fs::path start_folder_in(const fs::path& run) { return run / "start-weights"; }

// Only what the user wrote as flags, as the other settings are still being filled in.
std::string hash_of_flags(Settings settings) {
  settings.resolve_given();
  SettingTexts texts = settings.identity();
  if (settings.given("data")) texts["data"] = fs::absolute(settings.path("data") / "").lexically_normal();
  uint64_t hash = 0;
  for (const auto& [name, text] : texts) {
    if (settings.given_as_flag(name)) hash = hash_text(fmt::format(" {}={}", name, text), hash);
  }
  return fmt::format("{:016x}", hash);
}

// Nothing if the run did not start from a name, or its record is damaged.
std::optional<HubStart> recorded_start(const fs::path& run) try {
  const fs::path path = start_record_in(run);
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return std::nullopt;
  const nlohmann::json record = parse_json(read_text_within(path, most_settings_bytes), path.string());
  const auto text = [&](const char* key) { return record.at(key).get<std::string>(); };
  HubStart start{HubName::parse(text("name")), {HubName::parse(text("weights")), start_folder_in(run)}, text("flags")};
  const HubName& pinned = start.snapshot.name;
  if (pinned.repository != start.asked.repository || !is_commit(pinned.revision)) return std::nullopt;
  return start;
} catch (const InputError&) {
  return std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

// A default folder is named after the weights' contents, so without --logdir the run has to be searched for.
std::vector<fs::path> runs_to_resume(Settings& settings) {
  if (settings.given("logdir")) return {settings.path("logdir")};
  if (!settings.knows("logdir")) return {};
  std::error_code absent;
  std::vector<fs::path> runs(fs::directory_iterator("runs", absent), fs::directory_iterator{});
  std::ranges::sort(runs);
  return runs;
}

// `wanted` is the setting's name, with a commit if an earlier call has found that.
HubStart find_files(Settings settings, const std::string& name, const HubName& wanted, Observer& observer) {
  HubStart start{HubName::parse(settings.text(name)), {wanted}, hash_of_flags(settings)};
  for (const fs::path& run : runs_to_resume(settings)) {
    const std::optional<HubStart> earlier = recorded_start(run);
    if (!earlier) continue;
    const bool same_command = settings.given("logdir") || earlier->flags == start.flags;
    if (earlier->snapshot.name != start.snapshot.name && !(same_command && earlier->asked == start.snapshot.name))
      continue;
    start.snapshot = earlier->snapshot;
    if (has_all_weights(start.snapshot.folder)) return start;
  }
  const bool found_before = wanted != start.asked;
  start.snapshot.folder = found_before ? cached_snapshot(wanted) : fs::path();
  if (start.snapshot.folder.empty()) start.snapshot = fetch_from_hub(start.snapshot.name, observer);
  return start;
}

}  // namespace

// The folder counts only with its weights, and the record vouches for it: so those go first, and come last.
void HubStart::keep_in(const fs::path& run) const {
  const fs::path folder = start_folder_in(run);
  const std::optional<HubStart> earlier = recorded_start(run);
  const bool recorded = earlier && earlier->snapshot.name == snapshot.name;
  if (recorded && has_all_weights(folder)) return;

  if (!recorded) fs::remove(start_record_in(run));
  fs::create_directories(folder);
  for (const char* file : model_folder_weights) fs::remove(folder / file);
  for (const char* file : hub_descriptions) {
    fs::remove(folder / file);
    if (fs::exists(snapshot.folder / file)) replace_with_link(fs::canonical(snapshot.folder / file), folder / file);
  }
  const fs::path weights = weights_in_model_folder(snapshot.folder).value_or(snapshot.folder / model_folder_weights[0]);
  for (const fs::path& file : files_of_weights(weights))
    replace_with_link(fs::canonical(file), folder / file.filename());
  if (recorded) return;
  AtomicFile record(start_record_in(run));
  record.write(json_text({{"name", asked.text()}, {"weights", snapshot.name.text()}, {"flags", flags}}, 2) + "\n");
  record.commit();
}

std::optional<HubStart> find_hub_start(Settings& settings, const std::string& name, Communicator& world,
                                       Observer& observer) {
  if (!settings.given(name)) return std::nullopt;
  const fs::path given = settings.path(name);
  std::optional<HubStart> start;
  together(world, [&] {
    if (world.ranks().rank != 0 || !is_hub_name(given)) return;
    try {
      start = find_files(settings, name, HubName::parse(given), observer);
    } catch (const InputError& error) {
      throw InputError(fmt::format("--{}: {}", name, error.what()));
    }
  });
  std::string pinned = start ? start->snapshot.name.text() : "";
  broadcast(world, pinned);
  if (pinned.empty()) return std::nullopt;
  if (pinned != given) observer.note("weights " + pinned);
  settings.resolve_as(name, pinned);
  return start;
}

}  // namespace tacit
