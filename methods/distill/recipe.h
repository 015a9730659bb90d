// The recipe of `tacit distill`, once its teacher is at hand.
#pragma once

#include "methods/distill/teacher.h"
#include "train/recipe.h"

namespace tacit {

inline constexpr std::string_view default_student = "resnet18";
// A CPU is no faster with more, and in the same time the student learns more from many small steps.
inline constexpr int64_t student_batch = 64;

bool has_live_teacher(Settings& settings);
bool learns_patches(Settings& settings);
// The default is the teacher's own. Throws InputError.
ImageSize resolve_teacher_size(Settings& settings, const ModelSpec& teacher);
// From the student's pooled features to the teacher's, through a hidden layer with batch norm.
Head distillation_head(int64_t hidden, int64_t width);
// The student, without its head.
Model resolve_student(Settings& settings, const Dataset* images);

// Without a teacher it tells the model, the views and the data of a run that has ended, and can take no step.
// Throws InputError.
Recipe resolve_distillation(Settings& settings, const Splits& data, Ranks ranks,
                            const std::shared_ptr<const FrozenTeacher>& teacher);

}  // namespace tacit
