#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "src/backend/cpu/plan/screen_workspace.hpp"

namespace tilemeans::detail {

/// Sorts centroids that are on the grid, so that each run of `group_size` holds neighbours, and so
/// does each panel. A row's rivals then lie in few of them. The order never affects a result.
/// `poll` may throw.
void order_into_groups(const CentroidBuffers& centroids, std::int64_t words,
                       std::int64_t group_size, std::span<std::int32_t> order,
                       const std::function<void(std::int64_t)>& poll);

}  // namespace tilemeans::detail
