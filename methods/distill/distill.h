// `tacit distill`: a student learns a frozen teacher's features, on images without labels.
#pragma once

#include "evaluate/features.h"
#include "methods/method.h"

namespace tacit {

Method distill_method();

// The same method for a caller that has the teacher's features already, so that all of --minutes goes to the student.
// `features` are the same on all ranks, as from `gather_features`, and their indices are into the training images
// that `open` gives. The student learns those images alone. --teacher is not needed, and is never read.
//
//   Method method = distill_method_on(features);
//   method.open = [&](Settings&) { return data; };
//   Settings settings(command_settings(method));  // Give it --logdir, --minutes and any --init.
//   method.run(method, settings, world, observer);
//
// A run that has begun goes on with the features that it began with, which its folder keeps.
Method distill_method_on(const Features& features);

}  // namespace tacit
