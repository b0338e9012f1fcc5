#pragma once

// The first passes over this rank's sparse rows, in time that follows their non-zeros.

#include <array>
#include <cstdint>
#include <span>

#include "src/base/exact_sum.hpp"
#include "src/data/device_survey.hpp"
#include "src/data/host_pass.hpp"

namespace tilemeans::detail {

/// Sets each column's extremes, with its zeros. They are infinite if there are no such rows.
void find_sparse_extremes(const HostPassContext& context, Among among, std::span<double> minimum,
                          std::span<double> maximum);
std::int64_t sparse_extremes_state_bytes(std::int64_t features);

/// Adds the weighted rows to the limbs that are each worker's state.
void sum_sparse_columns(const HostPass& pass, std::int64_t features, LimbFormat format);

/// Adds the squares that the rows' canonical distances from a point are made of, without rounding.
void sum_sparse_scatter(const HostPassContext& context, std::span<const double> point,
                        ExactSum& total);

void sum_sparse_digests(const HostPassContext& context, std::array<std::uint64_t, 2>& total);

}  // namespace tilemeans::detail
