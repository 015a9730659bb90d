#pragma once

namespace tacit::cpu {

// Whether the CPU has VNNI, for vectors of 512 bits or else of 256. Neither Highway 1.0 nor Clang 14 knows the latter.
bool cpu_has_vnni(bool wide);

}  // namespace tacit::cpu
