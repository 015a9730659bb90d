// The ways to run a convolution on the CPU, and the fixed rules that choose between them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/convolution.h"

namespace tacit::cpu {

// Their names in a TuningRecord.
constexpr std::string_view winograd = "winograd", integer_winograd = "integer_winograd";
constexpr std::string_view direct = "direct", packed = "packed", onednn = "onednn";

// Those that can run a pass on this CPU. The rules' choice is the first.
std::vector<std::string_view> algorithms_for(const ConvPass& pass);

// Its key in a TuningRecord.
std::string problem_name(const ConvPass& pass);

}  // namespace tacit::cpu
