#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/common/limbs.hpp"
#include "src/data/host_pass.hpp"

namespace tilemeans::detail {

/// What the first pass learns about all ranks' rows. All values are finite, and no distance
/// overflows.
struct RowFacts {
  std::vector<double> minimum;  ///< Per column.
  std::vector<double> maximum;
  SumLayout sums{};  ///< Holds any cluster's exact sums.
  double largest_weight = 1;
};

/// Throws `BadInput` for the first value or weight that cannot be used. `columns` may be empty.
RowFacts scan_rows(const HostPassContext& context, std::span<const std::string> columns);

/// The state that one worker of `scan_rows` needs.
std::int64_t scan_state_bytes(const Rows& rows);

/// The magnitude up to which squared distances, times a weight, stay well below overflow.
double largest_safe_value(std::int64_t features, double largest_weight = 1);

/// Throws `BadInput` for the first value of a block that is NaN or above `largest` in magnitude.
/// `noun` is what the message calls a row.
void check_values(const RowBlock& block, DataType type, std::int64_t features, double largest,
                  std::string_view noun, std::span<const std::string> columns);

/// Throws `BadInput` for a weight that is negative or not finite.
void check_weight(std::int64_t row, double weight);

/// Throws `BadInput` for the first row of a block that is all zeros.
void check_directions(const RowBlock& block, DataType type, std::int64_t features,
                      std::string_view noun);

}  // namespace tilemeans::detail
