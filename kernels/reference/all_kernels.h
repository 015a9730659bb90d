// kernels.h, and the kernels of the ops that have headers of their own. Only a back end needs them all, so a new
// entry here rebuilds no kernel.
#pragma once

#include "kernels/bias.h"
#include "kernels/dense.h"
#include "kernels/embeddings.h"
#include "kernels/margin.h"
#include "kernels/neighbours.h"
#include "kernels/optimizer.h"
#include "kernels/prelu.h"
#include "kernels/reference/kernels.h"
#include "kernels/soft_labels.h"

namespace tacit::reference {

void run(const op::Bias& op);
void run(const op::BiasGrad& op);
void run(const op::SoftAssign& op);
void run(const op::SoftAssignGrad& op);
void run(const op::Sharpen& op);
void run(const op::SharpenGrad& op);
void run(const op::CrossEntropy& op);
void run(const op::CrossEntropyGrad& op);
void run(const op::MeMax& op);
void run(const op::MeMaxGrad& op);
void run(const op::TrustRatios& op);
void run(const op::Optimize& op);
void run(const op::Prelu& op);
void run(const op::PreluGrad& op);
void run(const op::MarginSums& op);
void run(const op::MarginLoss& op);
void run(const op::MarginGrad& op);
void run(const op::LookUpRows& op);
void run(const op::AddToRows& op);
void run(const op::HardestPairs& op);
void run(const op::UpsampleConcat& op);
void run(const op::UpsampleConcatGrad& op);
void run(const op::Bilinear& op);
void run(const op::BilinearGrad& op);
void run(const op::DenseGeodesic& op);
void run(const op::DenseGeodesicGrad& op);
void run(const op::TopK& op);
void run(const op::CountRivals& op);

}  // namespace tacit::reference
