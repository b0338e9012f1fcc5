#pragma once

// What kernels tell the simulated device's ledger. On a card it compiles to nothing.

#include <cuda_runtime.h>

#include <cstdint>

namespace tilemeans::detail {

/// `listed` pairs are not computed: they leave a screen.
enum class PairPrecision : std::uint8_t { half, single, wide, canonical, byte, listed };

__device__ inline void note_pairs([[maybe_unused]] PairPrecision precision,
                                  [[maybe_unused]] std::int64_t pairs) {
#ifdef TILEMEANS_SIMULATED
  sim::count_pairs(static_cast<sim::Precision>(precision), pairs);
#endif
}

__device__ inline void note_idle_block() {
#ifdef TILEMEANS_SIMULATED
  sim::note_idle_block();
#endif
}

}  // namespace tilemeans::detail
