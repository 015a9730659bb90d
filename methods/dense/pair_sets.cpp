#include "methods/dense/pair_sets.h"

#include <fmt/core.h>

#include "data/pairs/pair_files.h"
#include "data/pairs/synthetic/generator.h"
#include "data/parallel.h"
#include "dist/cores.h"
#include "engine/error.h"
#include "train/trainer.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

constexpr ImageSize published_size{384, 256}, small_size{96, 64};
constexpr int64_t endless = int64_t{1} << 40, pairs_of_a_kind = 100, most_checked = 2000;

int cores() {
  SingleProcess alone;
  return cores_for_this_rank(alone);
}

PairFileOptions file_options(Settings& settings) {
  return {.halve = settings.flag("low-resolution"), .flow_scale = settings.real("flow-scale", 1)};
}

std::shared_ptr<const PairSet> open_files(const std::filesystem::path& path, Settings& settings, bool training) {
  PairFileOptions options = file_options(settings);
  options.geodesics = training && !settings.flag("no-geodesics");
  if (settings.given("image-size")) options.size = resolve_size(settings, "image-size", {});
  override_format(options.pixels, settings);
  // A network that has learnt from 8-bit images has no range to bring.
  if (!training && !settings.given("pixel-range"))
    options.pixels.ranges = ranges_of(*images_of_pairs(path), options.pixels);
  return open_pairs(path, options);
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
  DensePairs pairs{.train = generator.pairs(options), .synthetic = true};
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

DensePairs from_files(Settings& settings) {
  if (!settings.given("data")) throw InputError("--data is missing. Name a list of pairs, or give --synthetic.");
  if (settings.given("mesh")) throw InputError(settings.origin("mesh") + " needs --synthetic.");
  DensePairs pairs{.train = open_files(settings.path("data"), settings, true), .synthetic = false};
  const ImageSize size = pairs.train->image_size();
  pin_size(settings, size);
  const int64_t scored = std::min(pairs.train->size(), pairs_of_a_kind);
  pairs.protocol.sets = {{"train", pairs.train, scored}};
  pairs.description = fmt::format("{} pairs of {}", pairs.train->size(), to_string(size));
  pairs.how_scored = fmt::format("the first {} training pairs, as there is no --val", scored);
  return pairs;
}

PairProtocol protocol_on(const std::filesystem::path& path, Settings& settings) {
  return {{{"val", open_files(path, settings, false)}}, resolve_size(settings, "search-size", published_size)};
}

DensePairs unchecked(Settings& settings) {
  DensePairs pairs = settings.flag("synthetic") || settings.flag("fake") ? generated(settings) : from_files(settings);
  pairs.protocol.search = resolve_size(settings, "search-size", published_size);
  if (settings.given("val")) {
    pairs.protocol = protocol_on(settings.path("val"), settings);
    pairs.how_scored = fmt::format("{} pairs of --val", pairs.protocol.size());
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
      {"image-size", text, result, "N or HxW; default: the files' own, or for --synthetic 96x64, and 384x256 on a GPU"},
      {"low-resolution", flag, result, "Halve the pairs that are read from files"},
      {"flow-scale", real, result, "Turns the files' flow into pixels (1)", 1e-6},
      {"no-geodesics", flag, result, "Ignore the pairs' geodesics, and so the last three losses"},
      {"search-size", text, scoring, "Scoring shrinks larger maps of features to this (384x256)"}};
  return joined({own, pixel_settings()});
}

DatasetPtr images_of_dense_pairs(Settings& settings) {
  return settings.given("data") && !settings.flag("synthetic") && !settings.flag("fake")
             ? images_of_pairs(settings.path("data"))
             : nullptr;
}

DensePairs open_dense_pairs(Settings& settings) {
  DensePairs pairs = unchecked(settings);
  if (!pairs.synthetic) check(*pairs.train);
  if (settings.given("val")) check(*pairs.protocol.sets.front().pairs);
  return pairs;
}

PairProtocol pair_protocol_of_run(const SettingTexts& recorded, const std::filesystem::path& path) {
  Settings settings(training_settings({.settings = pair_settings()}));
  settings.inherit(recorded, "the run's");
  if (!path.empty() || settings.given("val")) return protocol_on(path.empty() ? settings.path("val") : path, settings);
  if (!settings.given("data") && !settings.flag("synthetic")) {
    throw InputError("the run does not record where its pairs are.");
  }
  return unchecked(settings).protocol;
}

}  // namespace tacit
