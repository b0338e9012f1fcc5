#pragma once

// Statistics of all ranks' rows, the same bytes in any order of summing. Each takes one pass.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "src/data/host_pass.hpp"
#include "src/data/scan.hpp"

namespace tilemeans::detail {

/// Unweighted.
std::vector<double> column_means(const HostPassContext& context, const RowFacts& facts);

/// Unweighted standard deviations, with 1 for a constant column.
std::vector<double> column_scales(const HostPassContext& context, const RowFacts& facts,
                                  std::span<const double> means);

/// The sum of the rows' squared distances from a point.
struct Scatter {
  double unweighted = 0;
  double weighted = 0;
};

Scatter scatter_about(const HostPassContext& context, std::span<const double> point);

/// Of the rows that have weight.
double mean_weight(const HostPassContext& context, const RowFacts& facts);

/// A 128-bit hash of the values, the weights and their order, in hexadecimal.
std::string content_digest(const HostPassContext& context);

/// The most state that one worker of any of these needs.
std::int64_t statistics_state_bytes(std::int64_t features, LimbFormat values);

}  // namespace tilemeans::detail
