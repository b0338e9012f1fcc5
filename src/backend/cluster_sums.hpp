#pragma once

#include <cstdint>

#include "kernels/common/limbs.hpp"

namespace tilemeans::detail {

/// A view of every cluster's exact sums in host memory.
struct ClusterSums {
  SumLayout layout{};
  std::int64_t count = 0;
  Limb* limbs = nullptr;            ///< `count` records.
  std::uint8_t* touched = nullptr;  ///< Per cluster: whether its record may have changed.

  Limb* record(std::int64_t cluster) const { return limbs + cluster * layout.record_limbs(); }
};

}  // namespace tilemeans::detail
