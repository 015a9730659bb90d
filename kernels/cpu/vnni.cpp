#include "kernels/cpu/vnni.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tacit::cpu {

bool cpu_has_vnni([[maybe_unused]] bool wide) {
#ifdef __x86_64__
  static const bool narrow = [] {  // CPUID takes microseconds in a virtual machine.
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
  }();
  return wide ? __builtin_cpu_supports("avx512vnni") != 0 : narrow;
#else
  return false;
#endif
}

}  // namespace tacit::cpu
