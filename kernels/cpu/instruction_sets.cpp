#include "kernels/cpu/instruction_sets.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace tilemeans::detail {
namespace {

DotProducts ask_processor() {
  DotProducts found;
#ifdef __x86_64__
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) return found;
  found.avx512_vnni = (ecx >> 11 & 1) != 0;
  found.amx_int8 = (edx >> 24 & 3) == 3;  // AMX-TILE and AMX-INT8.
  found.avx_vnni =
      eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax >> 4 & 1) != 0;
#endif
  return found;
}

}  // namespace

const DotProducts& dot_products() {
  static const DotProducts found = ask_processor();
  return found;
}

bool may_use_amx() {
#ifdef __x86_64__
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;               // XFEATURE_XTILEDATA
  static const bool granted =
      dot_products().amx_int8 && syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return granted;
#else
  return false;
#endif
}

}  // namespace tilemeans::detail
