// DINO's loss, from the logits of both networks to the gradient. All floats are fp32. A NaN reaches its image's losses.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// For one image, the teacher's view a of 2 has the target p_a = softmax((teacher_a - centre) / teacher_temperature),
// and the student's view v has q_v = softmax(student_v / student_temperature). Then loss_v is the sum over a != v of
// -p_a . ln q_v, and dstudent_v its gradient, the sum of (q_v - p_a) / student_temperature. No q is ever stored.
struct DinoLoss {
  static constexpr int64_t teacher_views = 2;
  int64_t views, images, prototypes;
  double student_temperature;
  In student;              // [views, images, prototypes]
  In teacher;              // [2, images, prototypes], of the first two views
  In centre;               // [prototypes]
  In teacher_temperature;  // [1]
  Out targets;             // p, as `teacher`
  Out loss;                // [views, images]
  Out dstudent;
  auto operands() { return std::tie(student, teacher, centre, teacher_temperature, targets, loss, dstudent); }
  auto in_place() { return std::tie(dstudent, student); }
};

}  // namespace tacit::op

TACIT_KERNELS(DinoLoss)
