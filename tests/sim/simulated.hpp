#pragma once

// For tests that run on a real card too, where they can afford larger cases.

#ifdef TILEMEANS_SIMULATED
#include "tests/sim/control.hpp"
#endif

namespace tilemeans {

#ifdef TILEMEANS_SIMULATED
inline constexpr bool simulated = true;
#else
inline constexpr bool simulated = false;
#endif

}  // namespace tilemeans
