// kernels.h, and the kernels of the ops that have headers of their own. Only a back end needs them all, so a new
// entry here rebuilds no kernel.
#pragma once

#include "kernels/bias.h"
#include "kernels/cuda/kernels.h"
#include "kernels/dense.h"
#include "kernels/embeddings.h"
#include "kernels/gpu_fusions.h"
#include "kernels/margin.h"
#include "kernels/neighbours.h"
#include "kernels/optimizer.h"
#include "kernels/prelu.h"
#include "kernels/soft_labels.h"

namespace tacit::cuda {

void run(const op::Bias& op, const Launch& launch);
void run(const op::BiasGrad& op, const Launch& launch);
void run(const op::SoftAssign& op, const Launch& launch);
void run(const op::SoftAssignGrad& op, const Launch& launch);
void run(const op::Sharpen& op, const Launch& launch);
void run(const op::SharpenGrad& op, const Launch& launch);
void run(const op::CrossEntropy& op, const Launch& launch);
void run(const op::CrossEntropyGrad& op, const Launch& launch);
void run(const op::MeMax& op, const Launch& launch);
void run(const op::MeMaxGrad& op, const Launch& launch);
void run(const op::TrustRatios& op, const Launch& launch);
void run(const op::Optimize& op, const Launch& launch);
void run(const op::Prelu& op, const Launch& launch);
void run(const op::PreluGrad& op, const Launch& launch);
void run(const op::MarginSums& op, const Launch& launch);
void run(const op::MarginLoss& op, const Launch& launch);
void run(const op::MarginGrad& op, const Launch& launch);
void run(const op::LookUpRows& op, const Launch& launch);
void run(const op::AddToRows& op, const Launch& launch);
void run(const op::HardestPairs& op, const Launch& launch);
void run(const op::UpsampleConcat& op, const Launch& launch);
void run(const op::UpsampleConcatGrad& op, const Launch& launch);
void run(const op::Bilinear& op, const Launch& launch);
void run(const op::BilinearGrad& op, const Launch& launch);
void run(const op::DenseGeodesic& op, const Launch& launch);
void run(const op::DenseGeodesicGrad& op, const Launch& launch);
void run(const op::TopK& op, const Launch& launch);
void run(const op::CountRivals& op, const Launch& launch);
void run(const op::PairedBatchNorm& op, const Launch& launch);
void run(const op::PairedBatchNormGradSums& op, const Launch& launch);
void run(const op::SignedMaxPool& op, const Launch& launch);
void run(const op::Casts& op, const Launch& launch);

size_t scratch_bytes(const op::BiasGrad& op, const DeviceTraits& device);
size_t scratch_bytes(const op::TrustRatios& op, const DeviceTraits& device);
size_t scratch_bytes(const op::PairedBatchNormGradSums& op, const DeviceTraits& device);
size_t scratch_bytes(const op::PreluGrad& op, const DeviceTraits& device);
size_t scratch_bytes(const op::BilinearGrad& op, const DeviceTraits& device);
size_t scratch_bytes(const op::DenseGeodesic& op, const DeviceTraits& device);
size_t scratch_bytes(const op::DenseGeodesicGrad& op, const DeviceTraits& device);

}  // namespace tacit::cuda
