#pragma once

// Included before Highway by every file that is compiled once per instruction set.
//
// The kernels keep vectors in arrays, which SVE's sizeless types forbid. The other sets left out
// add nothing that the kernels use to the next one down, except dot products, which
// instruction_sets.hpp finds on more processors.
#define HWY_DISABLED_TARGETS                                                                 \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | (HWY_AVX3_SPR >> 1) | \
   HWY_ALL_SVE | HWY_NEON)
