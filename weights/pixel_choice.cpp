#include "weights/pixel_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "data/band_statistics.h"
#include "data/pixel_range.h"
#include "engine/error.h"
#include "run/pixel_settings.h"
#include "weights/stem.h"

namespace tacit {
namespace {

constexpr int survey_threads = 4;
constexpr int64_t fewest_for_a_range = 8;
constexpr double least_deviation = 1e-4;  // Of a band that is the same everywhere: a few of its 65,535 levels.

bool is_grey_or_rgb(int bands) { return bands == 1 || bands == 3; }

bool can_read(const PixelFormat& format, const StoredBands& stored) {
  if (format.is_picture()) return stored.rgb || is_grey_or_rgb(stored.count);
  if (format.stored_bands == 0) return std::ranges::max(format.bands) < stored.count;
  return format.stored_bands == stored.count || (is_grey_or_rgb(format.stored_bands) && is_grey_or_rgb(stored.count));
}

bool has_range(const ModelSpec& model) { return model.full_range || !model.pixels.ranges.empty(); }

std::vector<PixelRange> ranges_in_effect(const ModelSpec& model) {
  return model.pixels.ranges.empty() ? std::vector{PixelRange{0, 65535}} : model.pixels.ranges;
}

// Not if most of what a band spans would be clamped, or it would span under a sixteenth of the levels.
bool suit(const std::vector<PixelRange>& used, const std::vector<PixelRange>& found) {
  if (found.empty()) return true;
  const double most_beside = used.size() > found.size() ? 32 : 2;  // A band may fill little of a range for all.
  const auto suits = [&](const PixelRange& ours, const PixelRange& theirs) {
    const double shared = std::min(ours.high, theirs.high) - std::max(ours.low, theirs.low);
    return most_beside * shared >= theirs.high - theirs.low && 16 * shared >= ours.high - ours.low;
  };
  for (size_t band = 0; band < std::max(used.size(), found.size()); ++band) {
    const PixelRange &ours = used[band % used.size()], &theirs = found[band % found.size()];
    const bool integers = suits(ours, theirs), floats = suits(ours.of_floats(), theirs.of_floats());
    const bool of_both_kinds = theirs.of_floats() != theirs.of_integers();
    if (of_both_kinds ? !(integers && floats) : !(integers || floats)) return false;
  }
  return true;
}

PixelFormat asked_bands(Settings settings, const StoredBands& stored) {
  return parse_bands(settings.text("bands"), stored.count, settings.origin("bands"));
}

PixelFormat every_band(const StoredBands& stored) {
  return is_grey_or_rgb(stored.count) && !stored.deep() ? PixelFormat() : parse_bands("all", stored.count, "--bands");
}

// What a classifier has learnt would not hold for other features.
bool can_be_widened(const ModelSpec& model) {
  return model.pixels.is_picture() && model.output == ModelSpec::Output::trunk;
}

// A network of pictures is shown the colours that a file declares, and otherwise all that there is.
PixelFormat bands_for_frozen(const ModelSpec& model, const StoredBands& stored) {
  if (!model.pixels.is_picture() || (has_range(model) && can_read(model.pixels, stored))) return model.pixels;
  if (!stored.rgb) return can_be_widened(model) || is_grey_or_rgb(stored.count) ? every_band(stored) : PixelFormat();
  return stored.deep() ? parse_bands("1-3", stored.count, "--bands") : PixelFormat();
}

void require_bands(const PixelFormat& format, const Dataset& images) {
  const StoredBands stored = images.band_census().usual;
  if (can_read(format, stored)) return;
  throw InputError(fmt::format(
      "images such as {} have {} band(s), and the model reads {}. Give it images of one kind, or pick {} with --bands.",
      images.name(0), stored.count, format.is_picture() ? "grey or RGB" : "--bands " + bands_text(format),
      format.band_count()));
}

// Those that are given, or else `inherited` if they suit the images, or else the images' own.
std::vector<PixelRange> give_ranges(Settings& settings, const Dataset& images, const PixelFormat& format,
                                    const std::vector<PixelRange>& inherited) {
  if (settings.given("pixel-range")) {
    return parse_ranges(Settings(settings).text("pixel-range"), static_cast<int>(format.bands.size()),
                        settings.origin("pixel-range"));
  }
  std::vector<PixelRange> ranges = ranges_of(images, format);
  if (!inherited.empty() && suit(inherited, ranges)) ranges = inherited;
  if (!ranges.empty()) settings.give("pixel-range", ranges_text(ranges), "the data's --pixel-range");
  return ranges;
}

// To four digits, as a run's config.json shows them.
std::string measured_statistics(const Dataset& images, const PixelFormat& format) {
  std::string means, deviations;
  for (const auto& [mean, deviation] : measure_bands(images, format, survey_threads)) {
    means += fmt::format(",{:.4g}", mean);
    deviations += fmt::format(",{:.4g}", std::max(deviation, least_deviation));
  }
  return means.substr(1) + "/" + deviations.substr(1);
}

}  // namespace

bool reads_such_images(const ModelSpec& model, const StoredBands& stored) {
  if (!model.pixels.is_picture()) return model.pixels.stored_bands == stored.count;
  const bool scales_them = model.full_range ? stored.type == SampleType::u16 : has_range(model) && stored.deep();
  return scales_them && can_read(model.pixels, stored);
}

std::vector<PixelRange> ranges_of(const Dataset& images, const PixelFormat& format) {
  return images.band_census().any_deep ? find_ranges(images, format.bands, survey_threads) : std::vector<PixelRange>();
}

void give_pixel_settings(Settings& settings, const Dataset& images, const ModelSpec* start) {
  if (!settings.knows("bands")) return;
  const StoredBands stored = images.band_census().usual;
  const bool continues = start != nullptr && reads_such_images(*start, stored);
  PixelFormat format = settings.given("bands") ? asked_bands(settings, stored)
                       : continues             ? start->pixels
                                               : every_band(stored);
  require_bands(format, images);
  if (start != nullptr) require_stem_for(*start, channels_for(format));

  const bool alike = continues && start->pixels.bands == format.bands;
  if (alike && start->full_range) settings.give("pixel-range", full_range_text, "the weights' --pixel-range");
  const bool goes_unsaid = format.is_picture() && (every_band(stored).is_picture() || (alike && start->full_range));
  if (!goes_unsaid) settings.give_instead("bands", bands_text(format));
  format.ranges = give_ranges(settings, images, format, alike ? start->pixels.ranges : std::vector<PixelRange>());

  const bool keeps_stem = start != nullptr && start->channels() == channels_for(format);
  if (!keeps_stem && settings.origin("pixel-statistics").starts_with("the weights'")) {
    settings.forget("pixel-statistics");
  }
  if (keeps_stem || format.is_picture() || settings.given("pixel-statistics")) return;
  settings.give("pixel-statistics", measured_statistics(images, format), "the data's --pixel-statistics");
}

ModelSpec fitted_to_images(const ModelSpec& model, const Settings& settings, std::vector<DatasetPtr> sets) {
  std::erase(sets, nullptr);
  Settings own = settings;
  if (!sets.empty()) {
    const StoredBands stored = sets.front()->band_census().usual;
    own.give_instead("bands",
                     bands_text(own.given("bands") ? asked_bands(own, stored) : bands_for_frozen(model, stored)));
  }
  ModelSpec fitted = model;
  override_input(fitted, own);
  if (fitted.channels() != model.channels() && !can_be_widened(model)) {
    throw InputError(fmt::format("--bands picks {}, and the model was trained on {}. Pick as many.",
                                 fitted.pixels.band_count(), model.pixels.band_count()));
  }
  for (const DatasetPtr& set : sets) {
    require_bands(fitted.pixels, *set);
    if (!has_range(fitted)) fitted.pixels.ranges = ranges_of(*set, fitted.pixels);
  }
  return fitted;
}

void fit_to_images(Checkpoint& weights, const Settings& settings, const std::vector<DatasetPtr>& sets,
                   Observer& observer) {
  const ModelSpec own = weights.model, model = fitted_to_images(own, settings, sets);
  take_input_of(model, weights);
  const auto first = std::ranges::find_if(sets, [](const DatasetPtr& set) { return set != nullptr; });
  if (first == sets.end()) return;
  tell_pixels(model, observer);
  const int stored = (*first)->band_census().usual.count;
  if (model.channels() != own.channels()) {
    observer.note(fmt::format(
        "        the model's stem is widened from RGB to {} bands; --bands can pick three instead", model.channels()));
  } else if (stored > 3 && own.pixels.is_picture() && !settings.given("bands")) {
    observer.note(
        fmt::format("pixels  the RGB of {} bands, as the model knows no others; --bands all would use them", stored));
  }
  const bool is_its_own_range = !has_range(own) && !settings.given("pixel-range");
  if (is_its_own_range && has_range(model) && (*first)->size() < fewest_for_a_range &&
      (*first)->band_census().any_deep) {
    observer.warn(
        "the model has recorded no range, and so few images may not show their sensor's. To scale others alike, give "
        "--pixel-range.");
  }
  check_pixels(model, settings, {first + (is_its_own_range ? 1 : 0), sets.end()}, observer);
}

void check_pixels(const ModelSpec& model, const Settings& settings, const std::vector<DatasetPtr>& sets,
                  Observer& observer) {
  for (const DatasetPtr& set : sets) {
    if (!set) continue;
    require_bands(model.pixels, *set);
    if (settings.given_as_flag("pixel-range")) continue;
    const std::vector<PixelRange> found = ranges_of(*set, model.pixels);
    if (suit(ranges_in_effect(model), found)) continue;
    observer.warn(
        fmt::format("images such as {} span {}, and the model's range is {}, so it will see little in them. If they "
                    "are from another kind of sensor, give --pixel-range.",
                    set->name(0), ranges_text(found), ranges_text(model.pixels.ranges)));
  }
}

void tell_pixels(const ModelSpec& model, Observer& observer) {
  const PixelFormat& format = model.pixels;
  if (format.is_picture() && format.ranges.empty()) return;
  std::string bands = "bands " + bands_text(format);
  if (const size_t slash = bands.find('/'); slash != std::string::npos) bands.replace(slash, 1, " of ");
  if (format.is_picture() || format.stored_bands == 1) bands = format.is_picture() ? "8-bit RGB" : "one band";
  observer.note(fmt::format(
      "pixels  {}{}", bands,
      format.ranges.empty() ? ""
                            : "; samples of over 8 bits are scaled by --pixel-range " + ranges_text(format.ranges)));
}

}  // namespace tacit
