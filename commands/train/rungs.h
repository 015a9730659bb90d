// The rungs of `tacit train`, and the rules for which are tried and which are taken. docs/train.md has the evidence.
#pragma once

#include "commands/train/ladder.h"

namespace tacit {

// That the rungs of a run with labels are fitted to.
inline constexpr int64_t most_sampled_images = 50000;

// Why a ladder ends.
inline constexpr const char* ends_near_the_top =
    "so few labels are missed that no better rung could be told from this one";
inline constexpr const char* ends_with_all_tried = "it has tried every rung that suits the images and the time";

// Each climbs as far as is worth while, and returns why it stopped. They throw RungStopped.

// A linear head, label propagation and PAWS on frozen features, and then networks that train on the best guesses.
std::string climb_with_labels(Ladder& ladder);
// The pretrained features, and then MoCo from them.
std::string climb_without_labels(Ladder& ladder);

// For --small: takes a student of the best rung, whatever it scores.
void distil_the_best(Ladder& ladder);

// ---- What those share ----

// Takes the sample to `count` images, or as near as the clock allows by `deadline`, and at least to `least`. What it
// comes to is remembered by `name`.
void extend_sample(Ladder& ladder, const std::string& name, int64_t least, int64_t count, double deadline);
// Of the budget, what is left for the rungs below any student.
double seconds_to_climb(Ladder& ladder);
bool has_labels_enough_to_tell(const Ladder& ladder);
// The best rung's, unless it rests on a handful of labels or of the classes.
std::optional<double> trusted_top1(const Ladder& ladder);
// Whether a better rung could hardly be told from the best.
bool is_near_the_top(const Ladder& ladder);
// Whether a small network, from scratch, gets through enough images to learn them.
bool suits_a_small_network(const Ladder& ladder);
// Tries the small network and the last blocks, and returns why it stopped.
std::string climb_trained_rungs(Ladder& ladder);

// Those of them that the user gave.
void pass_flags(const Ladder& ladder, const std::vector<std::string>& names, Settings& settings);
// The flags that say how to run, for a rung's own run in the ladder's folder.
Settings rung_settings(Ladder& ladder, const Method& method, const std::string& name);
// Writes the best network for a rung's run to read. `require_finished` removes it, and throws RungStopped.
std::filesystem::path file_of_the_best(const Ladder& ladder);
void require_finished(const Ladder& ladder, const TrainingResult& result);
// Trains, or resumes, the method on `images` for about `seconds`. A method with `from_best` adapts the best network.
void train_rung(Ladder& ladder, Method method, Settings settings, const DatasetPtr& images, double seconds,
                bool from_best);

// `climb` offers the rung. If its training runs out of memory or diverges, the run goes on with the best so far.
void attempt(Ladder& ladder, Rung rung, const std::function<void(Rung&)>& climb);
// Takes a rung that wins by more than noise. With too few labels to tell, one that is `better_on_average` need only not
// lose so.
Rung judged(Rung rung, const Ladder& ladder, const Outcomes& outcomes, bool better_on_average);

}  // namespace tacit
