#include "engine/ops.h"

namespace tacit {

DinoRows dino_cross_entropy(const Tensor& student, const Tensor& teacher, const DinoArgs& args) {
  const auto need = [&](bool condition, std::string_view what) {
    require(condition, "dino_cross_entropy", what, {student, teacher, args.centre, args.teacher_temperature});
  };
  need(student.rank() == 3 && student.size(0) >= 2 && student.dtype() == DType::f32, "fp32 logits [views, N, K]");
  const int64_t views = student.size(0), images = student.size(1), prototypes = student.size(2);
  need(teacher.shape() == Shape{2, images, prototypes} && args.centre.count() == prototypes &&
           args.teacher_temperature.count() == 1 && args.student_temperature > 0,
       "a teacher's logits [2, N, K], a centre [K], and temperatures above 0");
  for (const Tensor& fixed : {teacher, args.centre, args.teacher_temperature}) {
    need(fixed.dtype() == DType::f32 && !fixed.needs_gradient(), "the teacher's side in fp32, behind stop_gradient");
  }
  Graph& graph = student.graph();
  const Tensor targets = teacher.like(), loss = graph.make(DType::f32, {views, images}), dstudent = student.like();
  graph.emit(op::DinoLoss{views, images, prototypes, args.student_temperature, student, teacher, args.centre,
                          args.teacher_temperature, targets, loss, dstudent});

  const auto rule = [=](const Tensor& dloss) { return std::vector{dstudent * dloss.reshaped({views, images, 1})}; };
  return {graph.differentiable(loss, {student}, rule), targets};
}

}  // namespace tacit
