// How a model is to read a data set's pixels: which bands, in what range, and with what statistics.
// docs/bands.md has the rules. Every rank comes to the same choice. All of these throw InputError.
#pragma once

#include "data/dataset.h"
#include "run/checkpoint.h"
#include "run/observer.h"

namespace tacit {

// `find_ranges`, but none at once for a set that seems to have no deep image.
std::vector<PixelRange> ranges_of(const Dataset& images, const PixelFormat& format);

// Whether the model has recorded how to read images of this kind.
bool reads_such_images(const ModelSpec& model, const StoredBands& stored);

// For a training: gives --bands, --pixel-range and --pixel-statistics in full, and none of them for 8-bit pictures.
// `start` is the model of the weights that it starts from, or null.
void give_pixel_settings(Settings& settings, const Dataset& images, const ModelSpec* start);

// For a model that is used as it is: applies `override_input`, and takes what the model leaves open from the images.
// The first set decides the bands, and the first with deep images the range. Sets may be null.
ModelSpec fitted_to_images(const ModelSpec& model, const Settings& settings, std::vector<DatasetPtr> sets);
// Makes that the model of the weights, tells the user, and checks the sets.
void fit_to_images(Checkpoint& weights, const Settings& settings, const std::vector<DatasetPtr>& sets,
                   Observer& observer);

// Refuses sets whose bands the model cannot take, and warns of those that its range would flatten.
void check_pixels(const ModelSpec& model, const Settings& settings, const std::vector<DatasetPtr>& sets,
                  Observer& observer);

// Says how the model reads pixels, unless they are 8-bit pictures.
void tell_pixels(const ModelSpec& model, Observer& observer);

}  // namespace tacit
