// The pretrained weights that `tacit train` starts from, and how it shows them the images.
#pragma once

#include "methods/planning.h"
#include "run/session.h"
#include "weights/model.h"

namespace tacit {

// Gives --init the best DINOv2 that the device and the time allow for so many images, and that can be had. If none can,
// it says how to bring one, and gives nothing. All ranks call it together.
void give_default_start(Settings& flags, int64_t images, const Planning::Budget& budget, Communicator& world,
                        Observer& observer);

// Gives the setting `name` weights from the hub, if they can be had. Returns the reason if not.
std::optional<std::string> try_to_give(Settings& settings, const std::string& name, const std::string& weights,
                                       Communicator& world, Observer& observer);

// How many images the budget's whole time would take through this trunk.
double images_within(const Planning::Budget& budget, const Model& model);

// The largest size, from the weights' own down to half of that, at which `count` images fit the budget.
ImageSize affordable_size(ModelSpec model, int64_t count, const Planning::Budget& budget);

}  // namespace tacit
