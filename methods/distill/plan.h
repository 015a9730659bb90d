// How `tacit distill` spends its budget: on which student, on which kind of teacher, and for how many steps.
#pragma once

#include "methods/distill/teacher.h"
#include "methods/planning.h"
#include "train/recipe.h"

namespace tacit {

// Chooses the student, a GPU's batch, --teaching, --teacher-size and --teacher-images. It goes by the arithmetic of the
// two networks, and by no timing, so a busy machine gets the same plan. The budget counts only if the plan has
// --minutes.
void plan_teaching(Planning& plan, const FrozenTeacher& teacher);

// Chooses --steps, for what is left of the budget after `spent` seconds and the scores.
void plan_length(Planning& plan, const Recipe& recipe, const FrozenTeacher& teacher, double step_seconds, double spent);

}  // namespace tacit
