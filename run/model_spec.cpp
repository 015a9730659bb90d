#include "run/model_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "engine/error.h"
#include "io/stored_array.h"
#include "models/architecture.h"
#include "models/key_values.h"

namespace tacit {
namespace {

using NamedStatistics = std::pair<std::string_view, PixelStatistics>;
std::array<NamedStatistics, 5> named_statistics() {
  return {{
      {"imagenet", {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}},
      {"cifar10", {{0.4914, 0.4822, 0.4465}, {0.2023, 0.1994, 0.2010}}},
      {"fashion", {{0.286, 0.286, 0.286}, {0.353, 0.353, 0.353}}},
      {"none", {{0, 0, 0}, {1, 1, 1}}},
      {"signed", {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}}},
  }};
}

// Of a name, or of "MEAN,.../DEVIATION,...".
std::optional<PixelStatistics> statistics_in(const std::string& text) {
  for (const auto& [name, statistics] : named_statistics()) {
    if (name == text) return statistics;
  }
  PixelStatistics statistics;
  bool means = true;
  for (const char *next = text.data(), *end = next + text.size();;) {
    double& number = (means ? statistics.mean : statistics.deviation).emplace_back();
    const auto [stop, error] = std::from_chars(next, end, number);
    if (error != std::errc() || !(number >= (means ? -1e9 : 1e-9) && number <= 1e9)) return std::nullopt;
    if (stop == end) break;
    if (*stop != ',' && (*stop != '/' || !std::exchange(means, false))) return std::nullopt;
    next = stop + 1;
  }
  return statistics.mean.size() == statistics.deviation.size() ? std::optional(statistics) : std::nullopt;
}

// They repeat in turn, as the filters of a widened stem do.
void fit_statistics_to_channels(ModelSpec& model) {
  for (std::vector<double>* numbers : {&model.pixel_statistics.mean, &model.pixel_statistics.deviation}) {
    const std::vector<double> had = *numbers;
    numbers->resize(model.channels());
    for (size_t c = 0; c < numbers->size(); ++c) (*numbers)[c] = had[c % had.size()];
  }
  model.statistics_name = to_text(model.pixel_statistics);
}

void resolve_format(ModelSpec& model, Settings& settings) {
  override_format(model.pixels, settings);
  if (settings.given("pixel-range")) model.full_range = model.pixels.ranges.empty();
}

void resolve_statistics(ModelSpec& model, Settings& settings, const std::string& fallback) {
  const std::string text = settings.text("pixel-statistics", fallback);
  const std::optional<PixelStatistics> statistics = statistics_in(text);
  const int64_t count = statistics ? std::ssize(statistics->mean) : 0;
  if (!statistics || (count != model.pixels.band_count() && count != 3)) {
    throw InputError(
        fmt::format("{} is \"{}\", and must be one of imagenet, cifar10, fashion, none, signed, or {}, as in "
                    "0.5,0.5,0.5/0.25,0.25,0.25.",
                    settings.origin("pixel-statistics"), printable(text),
                    model.pixels.band_count() == 3
                        ? "three means and three deviations"
                        : fmt::format("a mean and a deviation for each of the {} band(s)", model.pixels.band_count())));
  }
  model.pixel_statistics = *statistics;
  fit_statistics_to_channels(model);
  settings.resolve_as("pixel-statistics", model.statistics_name);
}

void require_details(const ModelSpec& model, const Settings& settings) {
  if (architecture_of(model.arch).has_details) return;
  throw InputError(fmt::format("{} is for ResNets and Vision Transformers, and the model is a {}.",
                               settings.origin("arch-options"), model.arch));
}

// A transformer has details in its place.
bool has_stem(const std::string& arch) {
  const Architecture family = architecture_of(arch);
  return family.has_stems || !family.has_details;
}

std::string followed_by(const std::string& options, const std::string& more) {
  return options.empty() ? more : options + "," + more;
}

std::string details_of(ModelSpec model, const std::string& options) {
  model.arch_options = options;
  return trunk_named(model.arch, model.trunk_options()).details;
}

// The record also keeps keys that were given their usual values, as those may be corrections of the starting weights'.
void resolve_arch_options(ModelSpec& model, Settings& settings) {
  if (has_stem(model.arch) && !settings.given("arch-options")) return;
  require_details(model, settings);
  const std::string given = settings.text("arch-options");
  std::string recorded = model.arch_options = details_of(model, given);
  const auto stated = key_values(recorded, "--arch-options");
  for (const auto& [key, value] : key_values(given, "--arch-options")) {
    if (!stated.contains(key)) recorded = followed_by(recorded, fmt::format("{}={}", key, value));
  }
  settings.resolve_as("arch-options", recorded);
}

void resolve_stem(ModelSpec& model, Settings& settings) {
  if (!has_stem(model.arch)) {
    if (!settings.given("stem")) return;
    throw InputError(fmt::format("{} means nothing to --arch {}, which cuts an image into patches. Leave one out.",
                                 settings.origin("stem"), model.arch));
  }
  const bool has_stems = architecture_of(model.arch).has_stems;
  model.small_stem = settings.text("stem", !has_stems || is_small(model.image_size) ? "small" : "large") == "small";
  if (!has_stems && !model.small_stem) {
    throw InputError(
        fmt::format("--arch {} has only the small stem. Leave out --stem, or choose a ResNet.", model.arch));
  }
}

// A run that was given none records none.
void resolve_resize(ModelSpec& model, Settings& settings) {
  if (!settings.given("resize-options")) return;
  model.resize = model.resize.with(settings.text("resize-options"));
  settings.resolve_as("resize-options", model.resize.text());
}

}  // namespace

ImageSize resolve_size(Settings& settings, const std::string& name, ImageSize fallback) {
  const std::string text = settings.text(name, to_string(fallback));
  const auto side = [&](const std::string& digits) {
    int value = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, value).ptr == end && value >= 1 && value <= 4096) return value;
    throw InputError(fmt::format("--{} is \"{}\", and must be N or HxW, with sides from 1 to 4096.", name, text));
  };
  const size_t cross = text.find_first_of("xX");
  const ImageSize size{side(text.substr(0, cross)), side(cross == std::string::npos ? text : text.substr(cross + 1))};
  settings.resolve_as(name, to_string(size));
  return size;
}

bool is_small(ImageSize size) { return std::max(size.height, size.width) <= 64; }

SettingSpec statistics_setting() {
  return {
      "pixel-statistics", SettingSpec::Type::text, SettingSpec::Role::result,
      "The mean and deviation that standardise the pixels: imagenet, cifar10, fashion, none (giving 0 to 1), signed "
      "(-1 to 1), or R,G,B/R,G,B, and likewise for bands"};
}

SettingSpecs model_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {"arch", text, result, architecture_names()},
      {"arch-options", text, result,
       "KEY=VALUE,...: a ResNet's stem-padding, stem-stride, stem-pool, stem-activation, last-stride, stride-on, or a "
       "ViT's dim, depth, heads, mlp, mlp-dim, registers, layer-scale, epsilon, grid, resizing"},
      {"width", real, result, "Multiplies every layer's channels", 0.01, 64},
      {.name = "stem",
       .type = text,
       .role = result,
       .help = "small (3x3, no pooling) is the default up to 64 pixels",
       .choices = {"small", "large"}},
      {"image-size", text, result, "N or HxW; default: what suits the data"},
      statistics_setting(),
      {.name = "framing",
       .type = text,
       .role = result,
       .help = "Outside training, show the model an image's centre, or the whole of it stretched",
       .choices = {"centre", "whole"}},
      {"resize-options", text, result,
       "Outside training, KEY=VALUE,...: filter (fast, bilinear, bicubic), crop (a share of the side), rounding, "
       "aspect; "
       "default: the weights' own"},
  };
  return joined({own, pixel_settings()});
}

ModelSpec ModelSpec::resolve(Settings& settings, const Defaults& defaults) {
  ModelSpec model{.arch = settings.text("arch", defaults.arch),
                  .width = settings.real("width", defaults.width),
                  .image_size = resolve_size(settings, "image-size", defaults.image_size),
                  .whole_image = settings.text("framing", defaults.framing) == "whole"};
  resolve_format(model, settings);
  resolve_statistics(model, settings, defaults.pixel_statistics);
  resolve_resize(model, settings);
  resolve_stem(model, settings);
  resolve_arch_options(model, settings);
  return model;
}

ModelSpec ModelSpec::of_settings(const SettingTexts& recorded) {
  Settings settings(model_settings());
  settings.inherit(recorded, "the checkpoint's");
  return resolve(settings, {});
}

SettingTexts ModelSpec::settings() const {
  SettingTexts texts{{"image-size", to_string(image_size)}};
  if (has_trunk() || statistics_name != "signed") texts["pixel-statistics"] = statistics_name;
  if (!pixels.is_picture()) texts["bands"] = bands_text(pixels);
  if (full_range || !pixels.ranges.empty()) texts["pixel-range"] = ranges_text(pixels.ranges);
  if (!has_trunk()) {
    texts["widths"] = fmt::format("{}", fmt::join(widths, ","));
    return texts;
  }
  texts.insert({{"arch", arch}, {"width", to_text(width)}, {"framing", whole_image ? "whole" : "centre"}});
  if (arch_options.empty() || has_stem(arch)) texts["stem"] = small_stem ? "small" : "large";
  if (!arch_options.empty()) texts["arch-options"] = arch_options;
  if (!resize.is_default()) texts["resize-options"] = resize.text();
  return texts;
}

std::string ModelSpec::description() const {
  if (!has_trunk()) return fmt::format("{}, widths {}", arch, fmt::join(widths, ","));
  const std::string name = arch_options.empty() ? arch : fmt::format("{} ({})", arch, printable(arch_options));
  if (!settings().contains("stem")) {
    return fmt::format("{}{}, image size {}", name, width == 1 ? "" : fmt::format(", width {}", width),
                       to_string(image_size));
  }
  return fmt::format("{}, width {}, {} stem, image size {}", name, width, small_stem ? "small" : "large",
                     to_string(image_size));
}

TrunkOptions ModelSpec::trunk_options(bool parity) const {
  return {width, small_stem, parity, arch_options, image_size.height, image_size.width};
}

void resolve_pixels(ModelSpec& model, Settings& settings) {
  resolve_format(model, settings);
  settings.given("pixel-statistics") ? resolve_statistics(model, settings, "") : fit_statistics_to_channels(model);
}

bool override_input(ModelSpec& model, Settings& settings) {
  if (settings.given("image-size")) model.image_size = resolve_size(settings, "image-size", {});
  resolve_pixels(model, settings);
  if (settings.given("framing")) model.whole_image = settings.text("framing") == "whole";
  if (settings.given("arch-options")) model.arch_options = details_of(model, corrected_arch_options(model, settings));
  resolve_resize(model, settings);
  return std::ranges::any_of(
      std::array{"image-size", "pixel-statistics", "framing", "arch-options", "resize-options", "bands", "pixel-range"},
      [&](const char* name) { return settings.given(name); });
}

std::string corrected_arch_options(const ModelSpec& model, Settings& settings) {
  if (!settings.given("arch-options")) return model.arch_options;
  require_trunk(model);
  require_details(model, settings);
  const std::string given = settings.text("arch-options"), own = details_of(model, model.arch_options);
  if (has_stem(model.arch)) return followed_by(own, given);  // None of a ResNet's changes a tensor.
  for (const auto& [key, value] : key_values(given, "--arch-options")) {
    if (key == "heads" || key == "epsilon" || key == "resizing" || key == "grid") continue;
    if (details_of(model, fmt::format("{},{}={}", own, key, value)) == own) continue;
    throw InputError(fmt::format(
        "{} has {}={}, which the weights do not fit. It can correct only heads, epsilon, resizing and grid.",
        settings.origin("arch-options"), key, value));
  }
  return followed_by(own, given);
}

std::string to_text(const PixelStatistics& statistics) {
  for (const auto& [name, known] : named_statistics()) {
    if (known.mean == statistics.mean && known.deviation == statistics.deviation) return std::string(name);
  }
  return fmt::format("{}/{}", fmt::join(statistics.mean, ","), fmt::join(statistics.deviation, ","));
}

void require_trunk(const ModelSpec& model) {
  if (model.has_trunk()) return;
  throw InputError(
      "these are the weights of a dense run, which give a feature for each pixel and none for a whole image. Use them "
      "with `tacit match`, `tacit eval` or `tacit dense --init`.");
}

}  // namespace tacit
