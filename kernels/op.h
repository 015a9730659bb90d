// What every op in kernels/ops/ has in common. An op is plain data: sizes, constants and operands. The same struct is a
// node of the graph and the argument of its kernel on each back end, so its comments are the kernels' contract.
//
// "float" is fp32, bf16 or fp16, the same for all of an op's float operands unless it says otherwise. Arithmetic and
// sums are fp32 at least, in an order that never varies between runs. `operands()` lists the tensor fields.
// `in_place()` names an output, then an input whose memory it may be given.
//
// An op's header ends by declaring its kernels, each of which is called `run`:
// - The reference's are plain loops. Every floating operand holds doubles, whatever the graph asked for.
// - The CPU's take fp32 or bf16. Ask for scratch and run under the same thread count.
// - CUDA's only launch kernels on the given stream. They never wait, allocate or copy, so a CUDA graph can capture
//   them. They throw std::runtime_error if a launch is refused.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

#include "kernels/operand.h"

// An op needs no scratch, unless its header declares otherwise.
namespace tacit::cpu {
template <class Op>
size_t scratch_bytes(const Op& /*op*/) {
  return 0;
}
}  // namespace tacit::cpu

namespace tacit::cuda {
struct DeviceTraits;
struct Launch;

template <class Op>
size_t scratch_bytes(const Op& /*op*/, const DeviceTraits& /*device*/) {
  return 0;
}
}  // namespace tacit::cuda

// clang-format off
#define TACIT_REFERENCE_KERNEL(Op) namespace tacit::reference { void run(const op::Op& op); }
#define TACIT_CPU_KERNEL(Op) namespace tacit::cpu { void run(const op::Op& op, void* scratch); }
#define TACIT_CUDA_KERNEL(Op) namespace tacit::cuda { void run(const op::Op& op, const Launch& launch); }
#define TACIT_KERNELS(Op) TACIT_REFERENCE_KERNEL(Op) TACIT_CPU_KERNEL(Op) TACIT_CUDA_KERNEL(Op)

#define TACIT_CPU_SCRATCH(Op) namespace tacit::cpu { size_t scratch_bytes(const op::Op& op); }
#define TACIT_CUDA_SCRATCH(Op) namespace tacit::cuda { size_t scratch_bytes(const op::Op& op, const DeviceTraits& device); }
// clang-format on
