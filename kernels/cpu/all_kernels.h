// kernels.h, and the kernels of the ops that have headers of their own. Only a back end needs them all, so a new
// entry here rebuilds no kernel.
#pragma once

#include "kernels/bias.h"
#include "kernels/cpu/kernels.h"
#include "kernels/dense.h"
#include "kernels/embeddings.h"
#include "kernels/margin.h"
#include "kernels/neighbours.h"
#include "kernels/optimizer.h"
#include "kernels/prelu.h"
#include "kernels/soft_labels.h"

namespace tacit::cpu {

void run(const op::Bias& op, void* scratch);
void run(const op::BiasGrad& op, void* scratch);
void run(const op::SoftAssign& op, void* scratch);
void run(const op::SoftAssignGrad& op, void* scratch);
void run(const op::Sharpen& op, void* scratch);
void run(const op::SharpenGrad& op, void* scratch);
void run(const op::CrossEntropy& op, void* scratch);
void run(const op::CrossEntropyGrad& op, void* scratch);
void run(const op::MeMax& op, void* scratch);
void run(const op::MeMaxGrad& op, void* scratch);
void run(const op::TrustRatios& op, void* scratch);
void run(const op::Optimize& op, void* scratch);
void run(const op::Prelu& op, void* scratch);
void run(const op::PreluGrad& op, void* scratch);
void run(const op::MarginSums& op, void* scratch);
void run(const op::MarginLoss& op, void* scratch);
void run(const op::MarginGrad& op, void* scratch);
void run(const op::LookUpRows& op, void* scratch);
void run(const op::AddToRows& op, void* scratch);
void run(const op::HardestPairs& op, void* scratch);
void run(const op::UpsampleConcat& op, void* scratch);
void run(const op::UpsampleConcatGrad& op, void* scratch);
void run(const op::Bilinear& op, void* scratch);
void run(const op::BilinearGrad& op, void* scratch);
void run(const op::DenseGeodesic& op, void* scratch);
void run(const op::DenseGeodesicGrad& op, void* scratch);
void run(const op::TopK& op, void* scratch);
void run(const op::CountRivals& op, void* scratch);

size_t scratch_bytes(const op::BiasGrad& op);
size_t scratch_bytes(const op::SoftAssign& op);
size_t scratch_bytes(const op::TrustRatios& op);
size_t scratch_bytes(const op::PreluGrad& op);
size_t scratch_bytes(const op::TopK& op);
size_t scratch_bytes(const op::DenseGeodesic& op);
size_t scratch_bytes(const op::DenseGeodesicGrad& op);

}  // namespace tacit::cpu
