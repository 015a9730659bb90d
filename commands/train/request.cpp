#include "commands/train/request.h"

#include <fmt/core.h>

#include <algorithm>

#include "commands/train/rungs.h"
#include "commands/train/start.h"
#include "dist/together.h"
#include "methods/common/labels.h"
#include "methods/ladder/runs.h"
#include "run/config_file.h"
#include "run/same_data.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// The first of them that is given, or null.
const char* first_given(const Settings& flags, std::initializer_list<const char*> names) {
  const auto* found = std::ranges::find_if(names, [&](const char* name) { return flags.given(name); });
  return found == names.end() ? nullptr : *found;
}

// A flag that describes one training, where a ladder has several or none.
const char* flag_of_one_training(const Settings& flags) {
  return first_given(flags, {"epochs", "steps", "max-steps", "adapt", "queue", "profile"});
}

bool names_a_network(Settings flags) {
  return !flags.flag("small") && (first_given(flags, {"arch", "width", "stem"}) != nullptr ||
                                  (flags.given("arch-options") && !flags.given("init")));
}

bool asks_for_scratch(Settings flags) { return flags.text("init") == from_scratch; }

void require_sense(Settings flags) {
  if (!flags.given("data")) throw InputError("train needs a folder of images, as in `tacit train photos/`.");
  if (const char* length = first_given(flags, {"epochs", "steps"}); length != nullptr && flags.given("minutes")) {
    throw InputError(fmt::format("--minutes and --{} both set the length of the run. Give one.", length));
  }
  if (learns_from_labels(flags) && flags.given("queue")) {
    throw InputError("--queue is MoCo's, and with --labeled the method is PAWS. Leave one out.");
  }
  if (!flags.flag("small")) return;
  if (asks_for_scratch(flags)) throw InputError("--small learns from pretrained weights. Leave out --init none.");
  if (const char* flag = flag_of_one_training(flags)) {
    throw InputError(fmt::format("--{} asks for one training, and --small needs two. Leave one out.", flag));
  }
}

// More labels make another run. The first release named no folder after them, and its runs are still found.
std::string default_folder(Settings flags, const Splits& data, Communicator& world) {
  std::string folder = folder_of_flags("train", flags, *data.train, {"labeled", "init", "subset"});
  together(world, [&] {
    if (std::error_code absent; !learns_from_labels(flags) || fs::exists(folder, absent)) return;
    folder += fmt::format("-{:06x}", mix_bits(resolve_labels(flags, data).train->digest()) >> 40);
  });
  broadcast(world, folder);
  return folder;
}

// Of the run in a folder: its "kind", and for a ladder its "start" and "minutes". Empty if there is none.
SettingTexts run_in(const fs::path& folder, const SettingSpecs& specs, Communicator& world) {
  SettingTexts found;
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    if (const std::optional<LadderRecord> record = LadderRecord::read(folder)) {
      found = {{"kind", "ladder"}, {"start", record->start}};
      std::optional<Settings> config = settings_in_config(folder / "config.json", specs);
      if (config) found["minutes"] = to_text(config->real("minutes", Planning::default_minutes));
    } else if (std::error_code absent; fs::exists(folder / "config.json", absent)) {
      found = {{"kind", "one training"}};
    }
  });
  broadcast(world, found);
  return found;
}

}  // namespace

double seconds_of_request(Settings& flags) { return 60 * flags.real("minutes", Planning::default_minutes); }

Planning::Budget budget_of_request(Settings flags, Communicator& world) {
  Observer silence;  // The training will say it all again.
  return budget_for(seconds_of_request(flags), flags, Session(flags, world, silence));
}

Splits open_request(Settings& flags, Communicator& world) {
  Splits data = open_on_all_ranks(world, "the data", [&] {
    require_sense(flags);
    return open_data(flags);
  });
  if (data.train->size() < 2) {
    throw Shared<InputError>("the data is one image, and training needs at least two. Add more.");
  }
  if (!flags.given("logdir")) flags.give("logdir", default_folder(flags, data, world), "--logdir");
  return data;
}

bool choose_start(Settings& flags, const Splits& data, Communicator& world, Observer& observer) {
  const fs::path run = flags.path("logdir");
  const SettingTexts earlier = run_in(run, flags.specs(), world);
  const bool scratch = asks_for_scratch(flags) || (names_a_network(flags) && !flags.given("init"));
  const bool one_training = scratch || names_a_network(flags) || flag_of_one_training(flags) != nullptr;
  if (scratch) flags.forget("init");
  if (earlier.contains("start")) {
    if (one_training) {
      throw Shared<InputError>(
          fmt::format("--logdir {} holds a ladder from {}, and these flags ask for one training. "
                      "Repeat that run's command to resume it, or choose another folder.",
                      run.string(), earlier.at("start")));
    }
    flags.give("init", earlier.at("start"), "the run's --init");
    if (earlier.contains("minutes")) flags.forget("minutes");
    flags.inherit(earlier, "the run's", {"minutes"});
    return true;
  }
  if (!earlier.empty() && !one_training) {
    observer.note("start   the folder holds one training, which goes on; another --logdir would climb the ladder");
  }
  if (!earlier.empty() || scratch) return false;
  if (!flags.given("init")) {
    const Planning::Budget budget = budget_of_request(flags, world);
    const int64_t images = std::min(data.train->size(), learns_from_labels(flags) ? most_sampled_images : INT64_MAX);
    give_default_start(flags, images, budget, world, observer);
  }
  return flags.given("init") && !one_training;
}

}  // namespace tacit
