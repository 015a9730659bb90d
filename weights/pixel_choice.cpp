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
constexpr double least_deviation = 1e-4;  // Of a band that is the same everywhere: a few of its 65,535 levels.

bool is_grey_or_rgb(int bands) { return bands == 1 || bands == 3; }

bool can_read(const PixelFormat& format, const StoredBands& stored) {
  if (format.is_picture()) return stored.rgb || is_grey_or_rgb(stored.count);
  return format.stored_bands == stored.count || (is_grey_or_rgb(format.stored_bands) && is_grey_or_rgb(stored.count));
}

bool has_range(const ModelSpec& model) { return model.full_range || !model.pixels.ranges.empty(); }

std::vector<PixelRange> ranges_in_effect(const ModelSpec& model) {
  return model.pixels.ranges.empty() ? std::vector{PixelRange{0, 65535}} : model.pixels.ranges;
}

// Not if most of what a band spans would be clamped, or it would span under a sixteenth of the levels.
bool suit(const std::vector<PixelRange>& used, const std::vector<PixelRange>& found) {
  if (found.empty()) return true;
  const auto suits = [&](size_t band) {
    const PixelRange ours = used[band % used.size()], theirs = found[band % found.size()];
    const double shared = std::min(ours.high, theirs.high) - std::max(ours.low, theirs.low);
    return 2 * shared >= theirs.high - theirs.low && 16 * shared >= ours.high - ours.low;
  };
  if (used.size() > 1 && found.size() == 1) return true;  // One that spans them all says nothing of each.
  for (size_t band = 0; band < std::max(used.size(), found.size()); ++band) {
    if (!suits(band)) return false;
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
      images.name(0), stored.count,
      format.is_picture() ? "grey or RGB" : fmt::format("images of {}", format.stored_bands), format.band_count()));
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

std::vector<PixelRange> ranges_of(const Dataset& images, const PixelFormat& format) {
  return images.band_census().any_deep ? find_ranges(images, format.bands, survey_threads) : std::vector<PixelRange>();
}

void give_pixel_settings(Settings& settings, const Dataset& images, const ModelSpec* start) {
  if (!settings.knows("bands")) return;
  const StoredBands stored = images.band_census().usual;
  const bool like_start = start != nullptr && start->pixels.stored_bands == stored.count;
  PixelFormat format = settings.given("bands") ? asked_bands(settings, stored)
                       : like_start            ? start->pixels
                                               : every_band(stored);
  require_bands(format, images);
  if (!format.is_picture()) settings.give_instead("bands", bands_text(format));

  if (settings.given("pixel-range")) {
    format.ranges =
        parse_ranges(Settings(settings).text("pixel-range"), std::ssize(format.bands), settings.origin("pixel-range"));
  } else {
    format.ranges = ranges_of(images, format);
    const bool inherits = start != nullptr && has_range(*start) && start->pixels.bands == format.bands &&
                          !(format.is_picture() && format.ranges.empty());
    if (inherits && suit(ranges_in_effect(*start), format.ranges)) format.ranges = ranges_in_effect(*start);
    if (!format.ranges.empty()) settings.give("pixel-range", ranges_text(format.ranges), "the data's --pixel-range");
  }

  if (settings.given("pixel-statistics")) {
    const bool of_start = start != nullptr && Settings(settings).text("pixel-statistics") == start->statistics_name;
    if (!of_start || start->channels() == channels_for(format)) return;
    settings.forget("pixel-statistics");
  }
  if (format.is_picture() || (start != nullptr && start->channels() == channels_for(format))) return;
  settings.give("pixel-statistics", measured_statistics(images, format), "the data's --pixel-statistics");
}

ModelSpec fitted_to_images(const ModelSpec& model, const Settings& settings, std::vector<DatasetPtr> sets) {
  std::erase(sets, nullptr);
  Settings own = settings;
  if (!sets.empty()) {
    const StoredBands stored = sets.front()->band_census().usual;
    const PixelFormat format = own.given("bands") ? asked_bands(own, stored) : bands_for_frozen(model, stored);
    own.give_instead("bands", bands_text(format));
    for (const DatasetPtr& set : sets) {
      require_bands(format, *set);
      if (has_range(model) || own.given("pixel-range")) continue;
      const std::vector<PixelRange> ranges = ranges_of(*set, format);
      if (!ranges.empty()) own.give("pixel-range", ranges_text(ranges), "the data's --pixel-range");
    }
  }
  ModelSpec fitted = model;
  override_input(fitted, own);
  if (fitted.channels() == model.channels() || can_be_widened(model)) return fitted;
  throw InputError(fmt::format("--bands picks {}, and the model was trained on {}. Pick as many.",
                               fitted.pixels.band_count(), model.pixels.band_count()));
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
                    "are from another "
                    "kind of sensor, give --pixel-range.",
                    set->name(0), ranges_text(found), ranges_text(model.pixels.ranges)));
  }
}

void tell_pixels(const ModelSpec& model, Observer& observer) {
  const PixelFormat& format = model.pixels;
  if (format.is_picture() && format.ranges.empty()) return;
  const std::string picked = bands_text(format);
  const std::string bands =
      format.is_picture() ? "8-bit RGB"
      : format.stored_bands == 1
          ? "one band"
          : fmt::format("bands {} of {}", picked.substr(0, picked.find('/')), format.stored_bands);
  observer.note(fmt::format(
      "pixels  {}{}", bands,
      format.ranges.empty() ? ""
                            : "; samples of over 8 bits are scaled by --pixel-range " + ranges_text(format.ranges)));
}

}  // namespace tacit
