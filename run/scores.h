// Scores in words.
#pragma once

#include "run/observer.h"

namespace tacit {

// A note for each, as in "top1 trained: 83.10%".
void tell_scores(Observer& observer, const Scores& scores, const std::string& when);
// A table of each score's parts, or of the lowest twenty.
void tell_parts(Observer& observer, const Scores& scores);

}  // namespace tacit
