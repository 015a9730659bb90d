#include "methods/dense/pair_sets.h"

#include <fmt/core.h>

#include "data/decoder.h"
#include "data/pairs/cropped_pairs.h"
#include "data/pairs/pair_files.h"
#include "data/pairs/synthetic/generator.h"
#include "data/pairs/warped_photos.h"
#include "data/parallel.h"
#include "dist/cores.h"
#include "engine/error.h"
#include "train/trainer.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

constexpr ImageSize published_size{384, 256}, small_size{96, 64}, crop_size{64, 64};
constexpr int64_t endless = int64_t{1} << 40, pairs_of_a_kind = 100, most_checked = 2000;
constexpr int64_t warps_scored = 32, frames_scored = 8;  // A whole frame takes a local network seconds to match.

int cores() {
  SingleProcess alone;
  return cores_for_this_rank(alone);
}

PairFileOptions file_options(Settings& settings) {
  return {.halve = settings.flag("low-resolution"), .flow_scale = settings.real("flow-scale", 1)};
}

bool is_rendered(Settings& settings) { return settings.flag("synthetic") || settings.flag("fake"); }

// Where geo is the default it is not recorded, so a checkpoint without --network is of that network and resumes.
bool wants_local_network(Settings& settings) {
  const std::filesystem::path data = is_rendered(settings) ? "" : settings.path("data");
  const bool by_default = !data.empty() && (holds_benchmark(data) || holds_photos(data));
  const bool local = settings.text("network", by_default ? "local" : "geo") == "local";
  if (!local && !by_default) settings.forget("network");
  return local;
}

// `images` gives those that will be read.
PixelFormat format_for(Settings& settings, bool training, const std::function<DatasetPtr()>& images) {
  PixelFormat format;
  override_format(format, settings);
  // A network that has learnt from 8-bit images has no range to bring.
  if (!training && !settings.given("pixel-range")) format.ranges = ranges_of(*images(), format);
  return format;
}

// A local network sees pairs at their own sizes.
std::shared_ptr<const PairSet> open_files(const std::filesystem::path& path, Settings& settings, bool training,
                                          bool local) {
  PairFileOptions options = file_options(settings);
  options.geodesics = training && !local && !settings.flag("no-geodesics");
  options.own_sizes = local;
  if (!local && settings.given("image-size")) options.size = resolve_size(settings, "image-size", {});
  options.pixels = format_for(settings, training, [&] { return images_of_pairs(path); });
  return open_pairs(path, options);
}

// The same for every run, and for a local network larger than those that it trains on.
PairProtocol::Set held_out_warps(const DatasetPtr& photos, Settings& settings, bool local) {
  const ImageSize size = resolve_size(settings, "image-size", {});
  return {"val", warped_pairs(photos, {.size = local ? ImageSize{2 * size.height, 2 * size.width} : size,
                                       .count = warps_scored,
                                       .held_out = true,
                                       .pixels = format_for(settings, false, [&] { return photos; })})};
}

// Unless it is given. The pairs of --val are then brought to the same size.
void pin_size(Settings& settings, ImageSize size) {
  settings.give("image-size", to_string(size), "--image-size");
  resolve_size(settings, "image-size", size);
}

// A bad file is better found before the first step than after many. A large set is only sampled.
void check(const PairSet& pairs) {
  const int64_t count = std::min(pairs.size(), most_checked);
  visit_in_parallel<std::monostate>(count, cores(), [&](auto& /*state*/, int64_t i) {
    pairs.pair(i * pairs.size() / count);
    return true;
  });
}

// Of a sample, as words for the summary. Throws InputError if they are more than --max-unreadable allows.
std::string unreadable_among(const Dataset& photos, const PixelFormat& format, Settings& settings) {
  const int64_t count = std::min(photos.size(), most_checked);
  std::vector<std::string> faults(count);
  visit_in_parallel<std::monostate>(count, cores(), [&](auto& /*state*/, int64_t i) {
    const int64_t index = i * photos.size() / count;
    try {
      ImageReader reader(format);
      reader.open(photos, index);
      reader.decode(8);
    } catch (const BadImage& reason) {
      faults[i] = fmt::format("{}: {}", photos.name(index), reason.what());
    }
    return true;
  });
  std::erase(faults, "");
  if (faults.empty()) return "";
  const std::string words = fmt::format("{} of {} images cannot be read, such as {}", faults.size(), count, faults[0]);
  const double share = settings.real("max-unreadable", LoaderOptions().max_unreadable_share);
  if (static_cast<double>(faults.size()) <= share * static_cast<double>(count)) return words + ". They are skipped";
  throw InputError(words + ". Repair or remove them, or raise --max-unreadable.");
}

DensePairs generated(Settings& settings) {
  if (settings.given("data")) throw InputError("--synthetic makes its own pairs. Leave out --data, or --synthetic.");
  if (settings.given("bands")) throw InputError("rendered pairs are RGB. Leave out --bands.");
  file_options(settings);  // Recorded with or without --val, which a resumed run may add or drop.
  pin_size(settings, wants_gpu(settings) ? published_size : small_size);
  SyntheticOptions options{.size = resolve_size(settings, "image-size", {}),
                           .count = endless,
                           .seed = static_cast<uint64_t>(settings.integer("seed", 0)),
                           .mesh = settings.path("mesh")};
  PairGenerator generator(cores());
  DensePairs pairs{.train = generator.pairs(options)};
  pairs.description = fmt::format("pairs of {}, rendered from {} as they are needed", to_string(options.size),
                                  options.mesh.empty() ? "the built-in body" : options.mesh.string());
  pairs.how_scored = fmt::format("{0} held-out pairs of one identity, and {0} of two", pairs_of_a_kind);
  options.count = pairs_of_a_kind;
  options.held_out = true;
  using enum SyntheticOptions::Identities;
  for (const auto identities : {same, different}) {
    options.identities = identities;
    options.seed = identities == same ? 0 : 1;
    pairs.protocol.sets.push_back({identities == same ? "same" : "different", generator.pairs(options)});
  }
  return pairs;
}

DensePairs from_photos(Settings& settings, bool local, bool training) {
  if (file_options(settings).halve && !settings.given("val")) {
    throw InputError(settings.origin("low-resolution") + " is for pairs, and --data holds photographs. Leave it out.");
  }
  const Splits photos = open_dataset(settings.path("data"), {}, data_options(settings));
  pin_size(settings, crop_size);
  const WarpOptions options{.size = resolve_size(settings, "image-size", {}),
                            .count = endless,
                            .seed = static_cast<uint64_t>(settings.integer("seed", 0)),
                            .relit = training && !settings.flag("no-augment"),
                            .pixels = format_for(settings, true, {})};
  DensePairs pairs{.train = warped_pairs(photos.train, options), .relit = true};
  pairs.description = fmt::format("pairs of {}, warped from {} photographs as they are needed", to_string(options.size),
                                  photos.train->size());
  pairs.notes = photos.notes;
  if (training) pairs.notes.push_back(unreadable_among(*photos.train, options.pixels, settings));
  std::erase(pairs.notes, "");
  pairs.protocol.sets = {held_out_warps(photos.val ? photos.val : photos.train, settings, local)};
  pairs.how_scored = fmt::format("{} held-out warps of the {}", warps_scored,
                                 photos.val ? "validation photographs" : "training photographs, as there is no --val");
  return pairs;
}

DensePairs from_files(Settings& settings, bool local, bool training) {
  const std::shared_ptr<const PairSet> files = open_files(settings.path("data"), settings, true, local);
  if (training) check(*files);
  pin_size(settings, local ? crop_size : files->image_size());
  const ImageSize size = resolve_size(settings, "image-size", {});
  const auto seed = static_cast<uint64_t>(settings.integer("seed", 0));
  DensePairs pairs{.train = local ? cropped_pairs(files, size, endless, seed) : files, .endless = local};
  const int64_t scored = std::min(files->size(), local ? frames_scored : pairs_of_a_kind);
  pairs.protocol.sets = {{"train", files, scored}};
  pairs.description = local ? fmt::format("crops of {} from {} pairs", to_string(size), files->size())
                            : fmt::format("{} pairs of {}", files->size(), to_string(size));
  pairs.how_scored = fmt::format("the first {} training pairs, as there is no --val", scored);
  return pairs;
}

PairProtocol protocol_on(const std::filesystem::path& path, Settings& settings, bool local) {
  const PairProtocol::Set set =
      holds_photos(path) ? held_out_warps(open_dataset(path, {}, data_options(settings)).train, settings, local)
                         : PairProtocol::Set{"val", open_files(path, settings, false, local)};
  return {{set}, resolve_size(settings, "search-size", published_size), local};
}

// Only for `training` are the files read through.
DensePairs pairs_of(Settings& settings, bool training) {
  if (!is_rendered(settings)) {
    if (!settings.given("data")) {
      throw InputError("--data is missing. Name a folder of photographs or a list of pairs, or give --synthetic.");
    }
    if (settings.given("mesh")) throw InputError(settings.origin("mesh") + " needs --synthetic.");
  }
  const bool local = wants_local_network(settings);
  DensePairs pairs = is_rendered(settings)                 ? generated(settings)
                     : holds_photos(settings.path("data")) ? from_photos(settings, local, training)
                                                           : from_files(settings, local, training);
  pairs.protocol.search = resolve_size(settings, "search-size", published_size);
  pairs.protocol.local = local;
  if (settings.given("val")) {
    pairs.protocol = protocol_on(settings.path("val"), settings, local);
    pairs.how_scored = fmt::format("{} pairs of --val", pairs.protocol.size());
    if (training) check(*pairs.protocol.sets.front().pairs);
  }
  return pairs;
}

}  // namespace

SettingSpecs pair_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {"synthetic", flag, result, "Render pairs of a posed figure as they are needed, in place of --data"},
      {"mesh", path, execution, "With --synthetic: a rigged mesh, in place of the built-in body"},
      {.name = "network",
       .type = text,
       .role = result,
       .help = "Local features, or HumanGPS's; default: local for photographs and benchmarks, or else geo",
       .choices = {"local", "geo"}},
      {"image-size", text, result,
       "N or HxW; default: crops of 64, or for geo the files' own; for --synthetic 96x64, and 384x256 on a GPU"},
      {"low-resolution", flag, result, "Halve the pairs that are read from files"},
      {"flow-scale", real, result, "Turns the files' flow into pixels (1)", 1e-6},
      {"no-geodesics", flag, result, "Ignore the pairs' geodesics, and so the last three losses"},
      {"search-size", text, scoring, "Scoring a geo network shrinks larger maps of features to this (384x256)"}};
  return joined({own, pixel_settings()});
}

DatasetPtr images_of_dense_pairs(Settings& settings) {
  if (!settings.given("data") || is_rendered(settings)) return nullptr;
  const std::filesystem::path data = settings.path("data");
  return holds_photos(data) ? open_dataset(data, {}, data_options(settings)).train : images_of_pairs(data);
}

DensePairs open_dense_pairs(Settings& settings) { return pairs_of(settings, true); }

PairProtocol pair_protocol_of_run(const SettingTexts& recorded, const std::filesystem::path& path) {
  Settings settings(training_settings({.settings = pair_settings()}));
  settings.inherit(recorded, "the run's");
  if (!path.empty() || settings.given("val")) {
    return protocol_on(path.empty() ? settings.path("val") : path, settings, settings.text("network") == "local");
  }
  if (!settings.given("data") && !settings.flag("synthetic")) {
    throw InputError("the run does not record where its pairs are.");
  }
  return pairs_of(settings, false).protocol;
}

}  // namespace tacit
