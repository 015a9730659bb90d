// DINO's loss.
#include <cmath>

#include "engine/ops.h"
#include "tools/selftest/cases.h"

namespace tacit::selftest {

void add_dino_cases(Cases& cases) {
  for (const Shape& shape : {Shape{2, 1, 2}, Shape{3, 2, 11}, Shape{5, 3, 24}, Shape{2, 5, 2051}, Shape{4, 3, 4608}}) {
    cases.push_back(
        {"DINO " + to_string(shape),
         [=](Inputs& in) -> Tensors {
           const Draw cosines{.deviation = 0.2};
           const Tensor student = in.real(shape, cosines);
           const Tensor teacher = in.fixed({2, shape[1], shape[2]}, cosines);
           const Tensor centre = in.fixed({shape[2]}, cosines);
           const auto [loss, targets] = dino_cross_entropy(student, teacher, {centre, in.number(0.04), 0.1});
           // The copy has a short life, which lets the gradient take its place.
           return {loss, targets, dino_cross_entropy(student * 2, teacher, {centre, in.number(0.5), 0.3}).loss};
         },
         !mixed, is_large(shape)});
  }
  // Every logit is far below 0, and most probabilities underflow. Finite differences cannot see these.
  cases.push_back(
      {"DINO where probabilities underflow",
       [](Inputs& in) -> Tensors {
         const Draw low{.mean = -8, .deviation = 1};
         const Tensor student = in.real({3, 2, 13}, low), teacher = in.fixed({2, 2, 13}, low);
         const auto [loss, targets] = dino_cross_entropy(student, teacher, {in.fixed({13}), in.number(0.02), 0.02});
         return {loss, targets};
       },
       !mixed, large});
  cases.push_back({"DINO passes a NaN on", [](Inputs& in) -> Tensors {
                     const auto logits = [&](size_t bad) {
                       std::vector<double> values{0.2, 0.1, 0.5, 0.2, 0.3, 0, 0.1, 0.4, 0.3, 0.2, 0, 0.6};
                       values[bad] = NAN;
                       return in.given(Array::of({2, 3, 2}, values), DType::f32);
                     };
                     const Tensor student = logits(1), teacher = stop_gradient(logits(8));
                     return {dino_cross_entropy(student, teacher, {in.fixed({2}), in.number(0.1), 0.1}).loss};
                   }});
}

}  // namespace tacit::selftest
