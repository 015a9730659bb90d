#include "engine/cuda/convolution.h"

#include <array>

#include "engine/conv_staging.h"
#include "kernels/cuda/fold.h"

namespace tacit::cuda {

Kernel lower_convolution(Device& device, ConvPlanner& planner, const Op& op) {
  const ConvStaging staging(op);
  const DType dtype = staging.dtype;
  const ConvPlanner::Choice& choice = planner.choose(
      {staging.roles.pass, dtype, staging.window, staging.filters, dtype == DType::f32 && device.tf32()});
  const ConvPlan& plan = choice.plan;

  Pieces scratch;
  scratch.add(plan.workspace_bytes());
  std::array<std::optional<size_t>, 3> offsets;
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (staging.is_copied(i)) offsets[i] = scratch.add(staging.folds[i].folded.count() * size_of(dtype));
  }

  const auto run_staged = [&device, &plan, folds = staging.folds, offsets, dtype](const Op& placed, void* scratch) {
    const ConvRoles roles = roles_of(placed);
    const Launch launch = roles.pass == Pass::weight_gradient ? device.fork() : device.launch(nullptr);
    std::array<Operand, 3> staged = roles.tensors;
    for (size_t i = 0; i < staged.size(); ++i) {
      if (!offsets[i]) continue;
      staged[i] = {static_cast<std::byte*>(scratch) + *offsets[i], dtype};
      if (i != roles.written) fold(folds[i], In{roles.tensors[i]}, Out{staged[i]}, launch);
    }
    plan.run(staged[0].data, staged[1].data, staged[2].data, scratch);

    if (!offsets[roles.written]) return;
    const Fold& shapes = folds[roles.written];
    const In from{staged[roles.written]};
    const Out to{roles.tensors[roles.written]};
    if (shapes.is_identity()) return run(op::Cast{shapes.plain.count(), from, to}, launch);
    unfold(shapes, from, to, launch);
  };
  return {scratch.bytes(), run_staged, choice.account};
}

}  // namespace tacit::cuda
