#include "weights/hub.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "io/input_file.h"
#include "weights/hub_server.h"
#include "weights/model_folder.h"
#include "weights/shards.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// The commit of the revision's copy in the cache. Empty if that lacks the weights.
std::string cached_commit(const HubCache& cache, const std::string& revision) {
  const std::string commit = cache.commit_of(revision);
  return !commit.empty() && has_all_weights(cache.snapshot(commit)) ? commit : "";
}

// A description that the model may have and the snapshot lacks, as other programs fetch only what they need. Empty if
// there is none. timm's config.json says it all.
std::string unknown_description(const HubCache& cache, const std::string& commit) {
  const auto [config, preprocessor] = hub_descriptions;
  const auto unknown = [&](const char* file) { return !cache.has(commit, file) && !cache.knows_absent(commit, file); };
  if (!cache.has(commit, config)) return unknown(config) ? config : "";
  const bool of_timm =
      read_unpacked(cache.snapshot(commit) / config, 16 << 20).find("\"pretrained_cfg\"") != std::string::npos;
  return !of_timm && unknown(preprocessor) ? preprocessor : "";
}

// Brings one revision's files into the cache. The first answer fixes the commit, so that they all belong together.
class SnapshotFetcher {
 public:
  SnapshotFetcher(const HubName& name, const HubOptions& options, const HubCache& cache, Observer& observer)
      : revision_(name.revision), cache_(cache), server_(options, name.repository, observer), observer_(observer) {}

  // Returns the commit.
  std::string fetch_all() {
    const std::string asked = revision_;
    for (const char* file : hub_descriptions) fetch(file, false);
    if (is_commit(revision_))
      read_model_config(cache_.snapshot(revision_) / model_folder_weights[0]);  // It may refuse them.
    if (!std::ranges::any_of(model_folder_weights, [&](const char* file) { return fetch_weights(file); }))
      refuse_no_weights();
    cache_.record_commit(asked, revision_);  // Last, so that a broken download leaves the older copy in use.
    return revision_;
  }

 private:
  // False if the model has no such file.
  bool fetch(const std::string& name, bool announced) {
    const bool pinned = is_commit(revision_);
    if (pinned && cache_.knows_absent(revision_, name) && !cache_.has(revision_, name)) return false;
    if (!pinned || !cache_.has(revision_, name)) {
      const HubFile file = server_.look_up(revision_, name);
      if (!pinned && !file.commit.empty()) revision_ = file.commit;
      if (file.etag.empty()) {
        if (file.commit == revision_) cache_.record_absent(revision_, name);
        model_exists_ = model_exists_ || !file.commit.empty();
        return false;
      }
      if (!cache_.has(revision_, name)) {
        cache_.add(file, observer_, [&](OutputFile& out) { server_.download(file, out, announced); });
      }
    }
    return model_exists_ = true;
  }

  bool fetch_weights(const std::string& name) {
    if (!fetch(name, !is_shard_index(name))) return false;
    for (const fs::path& file : files_of_weights(cache_.snapshot(revision_) / name)) {
      if (fetch(file.filename(), true)) continue;
      throw InputError(fmt::format("{} names the shard {}, which the model lacks. Tell its publisher.", name,
                                   file.filename().string()));
    }
    return true;
  }

  // Some mirrors answer alike for a missing model, revision and file.
  [[noreturn]] void refuse_no_weights() const {
    if (!model_exists_) throw HubUnavailable(server_.origin() + " has no such model or revision", "Check the name.");
    throw InputError(fmt::format(
        "the model has neither {} nor {}, whole or in shards. Download its weights yourself, and name that file.",
        model_folder_weights[0], model_folder_weights[1]));
  }

  std::string revision_;
  const HubCache& cache_;
  HubServer server_;
  Observer& observer_;
  bool model_exists_ = false;
};

std::string commit_in_cache(const HubName& name, const HubOptions& options, const HubCache& cache, Observer& observer) {
  constexpr int most_tries = 3;
  std::string cached = cached_commit(cache, name.revision);
  if (cached == name.revision && unknown_description(cache, cached).empty()) return cached;  // A commit never changes.
  if (options.offline && cached.empty()) {
    throw InputError(
        fmt::format("it is not in the cache {}, and HF_HUB_OFFLINE forbids a download. Unset that, or set "
                    "HF_HUB_CACHE to a cache that has the model.",
                    options.cache.string()));
  }
  for (int tries = 1; !options.offline; ++tries) {
    try {
      return SnapshotFetcher(name, options, cache, observer).fetch_all();
    } catch (const HubUnavailable& error) {
      if (!cached.empty()) {
        observer.note(fmt::format("using the cached copy of {}, as {}", name.text(), error.cause()));
        break;
      }
      if (!error.for_now() || tries == most_tries) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(500 * tries));
    }
  }
  if (const std::string file = unknown_description(cache, cached); !file.empty()) {
    observer.warn(
        fmt::format("the cached copy of {} has no {}. If the model has one, images may be prepared otherwise "
                    "than it says. Run once with the network to fetch it.",
                    name.text(), file));
  }
  return cached;
}

}  // namespace

HubSnapshot fetch_from_hub(const HubName& name, Observer& observer) try {
  const HubOptions options = HubOptions::from_environment();
  const HubCache cache(options, name.repository);
  const std::string commit = commit_in_cache(name, options, cache, observer);
  return {{name.repository, commit}, cache.snapshot(commit)};
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", name.text(), error.what()));
}

fs::path cached_snapshot(const HubName& name) {
  const HubCache cache(HubOptions::from_environment(), name.repository);
  const std::string commit = cached_commit(cache, name.revision);
  return commit.empty() ? fs::path() : cache.snapshot(commit);
}

}  // namespace tacit
