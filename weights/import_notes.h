// What a user is told of imported weights: what they were taken for, and what had to be assumed.
#pragma once

#include "run/observer.h"
#include "weights/foreign_network.h"
#include "weights/model.h"
#include "weights/model_config.h"

namespace tacit {

// As in "resnet18 of width 1".
std::string network_in_words(const ModelSpec& model);

void tell_import(const ForeignNetwork& network, const ModelConfig& config, const Model& model, Observer& observer);

}  // namespace tacit
