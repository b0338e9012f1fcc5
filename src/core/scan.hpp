#pragma once

#include <cstdint>
#include <vector>

#include "kernels/common/limbs.hpp"

namespace tilemeans::detail {

/// What the first pass learns about the rows. All values are finite, and no distance overflows.
struct RowFacts {
  std::vector<double> minimum;  ///< Per column.
  std::vector<double> maximum;
  SumLayout sums{};                ///< Holds any cluster's exact sums.
  LimbFormat unweighted_values{};  ///< Holds any column's exact sum without weights.
  std::int64_t positive_rows = 0;  ///< Rows whose weight is above 0.
};

}  // namespace tilemeans::detail
