#include "data/pairs/flow_benchmarks.h"

#include <fmt/core.h>

#include <charconv>

#include "engine/error.h"
#include "io/text.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// Empty if there is nothing of that name.
fs::path if_present(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent) ? path : fs::path();
}

// Those of the folder's `names` that it has.
std::vector<fs::path> present_in(const fs::path& folder, std::initializer_list<const char*> names) {
  std::vector<fs::path> found;
  for (const char* name : names) found.push_back(if_present(folder / name));
  std::erase(found, fs::path());
  return found;
}

std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (!sources::is_stray(entry.path().filename().string())) entries.push_back(entry.path());
  }
  std::ranges::sort(entries);
  return entries;
}

PairPaths frames_of(const fs::path& flow, const fs::path& source, const fs::path& target) {
  for (const fs::path& frame : {source, target}) {
    if (!if_present(frame).empty()) continue;
    throw InputError(fmt::format("{} needs the frame {}, which does not exist. Unpack the benchmark's images there.",
                                 flow.string(), frame.string()));
  }
  return {.source = source, .target = target, .flow = flow};
}

// other-gt-flow/SCENE/flow10.flo, and other-data/SCENE/frame10.png and frame11.png, or those three in one folder.
std::vector<PairPaths> list_middlebury(const fs::path& folder) {
  const std::string name = folder.filename();
  const bool is_part = name == "other-data" || name == "other-data-gray" || name == "other-gt-flow";
  const fs::path root = is_part ? folder.parent_path() : folder;
  std::vector<fs::path> frames = present_in(root, {"other-data", "other-data-gray"});
  frames.push_back(root / "other-data");
  if (name == "other-data-gray") frames.front() = folder;

  std::vector<fs::path> scenes = sorted_entries(root / "other-gt-flow");
  const bool apart = !scenes.empty();
  if (!apart) (scenes = sorted_entries(folder)).push_back(folder);
  std::vector<PairPaths> pairs;
  for (const fs::path& scene : scenes) {
    if (if_present(scene / "flow10.flo").empty()) continue;
    const bool beside = !if_present(scene / "frame10.png").empty() || !apart;
    const fs::path images = beside ? scene : frames.front() / scene.filename();
    pairs.push_back(frames_of(scene / "flow10.flo", images / "frame10.png", images / "frame11.png"));
  }
  return pairs;
}

// flow/SCENE/frame_0001.flo, and a PNG of that name in each pass, in occlusions/ and in invalid/.
std::vector<PairPaths> list_sintel(const fs::path& folder) {
  const bool is_pass = folder.filename() == "clean" || folder.filename() == "final" || folder.filename() == "albedo";
  const fs::path root = is_pass ? folder.parent_path() : folder;
  std::vector<fs::path> passes = is_pass ? std::vector{folder} : present_in(root, {"clean", "final"});
  if (passes.empty()) passes = {root / "clean"};
  std::vector<PairPaths> pairs;
  for (const fs::path& pass : passes) {
    for (const fs::path& scene : sorted_entries(root / "flow")) {
      for (const fs::path& flow : sorted_entries(scene)) {
        constexpr std::string_view prefix = "frame_";
        const std::string name = flow.stem();
        if (flow.extension() != ".flo" || !name.starts_with(prefix)) continue;
        uint32_t number = 0;
        if (std::from_chars(&name[prefix.size()], &name[name.size()], number).ec != std::errc()) continue;
        const auto frame = [&](uint32_t i) { return scene.filename() / fmt::format("{}{:04}.png", prefix, i); };
        PairPaths& pair = pairs.emplace_back(frames_of(flow, pass / frame(number), pass / frame(number + 1)));
        pair.occluded = if_present(root / "occlusions" / frame(number));
        pair.invalid = if_present(root / "invalid" / frame(number));
      }
    }
  }
  return pairs;
}

// flow_occ/000000_10.png and flow_noc/ likewise, and the left camera's 000000_10.png and 000000_11.png.
std::vector<PairPaths> list_kitti(const fs::path& folder) {
  const std::vector<fs::path> flows = present_in(folder, {"flow_occ", "flow_noc"});
  if (flows.empty()) return {};
  std::vector<fs::path> cameras = present_in(folder, {"image_2", "colored_0", "image_0"});
  cameras.push_back(folder / "image_2");
  std::vector<PairPaths> pairs;
  for (const fs::path& flow : sorted_entries(flows.front())) {
    constexpr std::string_view ending = "_10.png";
    const std::string name = flow.filename();
    if (!name.ends_with(ending)) continue;
    const std::string next = name.substr(0, name.size() - ending.size()) + "_11.png";
    PairPaths& pair = pairs.emplace_back(frames_of(flow, cameras.front() / name, cameras.front() / next));
    if (flows.size() > 1) pair.visible_flow = if_present(flows.back() / name);
  }
  return pairs;
}

}  // namespace

std::vector<PairPaths> list_benchmark(const fs::path& folder) {
  // The folder's own name counts, so it must end the path.
  std::error_code absent;
  fs::path named = folder.filename().empty() ? folder.parent_path() : folder;
  if (named.filename() == "." || named.filename() == "..") named = fs::canonical(named, absent);
  if (!fs::is_directory(named, absent)) return {};
  if (!named.has_parent_path()) named = "." / named;
  for (const fs::path& root : {named, named / "training"}) {
    for (const auto list : {list_middlebury, list_sintel, list_kitti}) {
      if (std::vector<PairPaths> pairs = list(root); !pairs.empty()) return pairs;
    }
  }
  return {};
}

}  // namespace tacit
