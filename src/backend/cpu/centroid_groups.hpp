#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "kernels/common/clusters.hpp"
#include "src/base/host_memory.hpp"

namespace tilemeans::detail {

/// Fills `order` with the centroids' indices, so that each run of `group_size` holds neighbours.
/// Bounds on such groups prune well; the order never affects a result. `poll` may throw.
void order_into_groups(Centroids centroids, std::int64_t group_size, std::span<std::int32_t> order,
                       HostMemory& memory, const std::function<void(std::int64_t)>& poll = {});

/// The host memory that `order_into_groups` takes while it runs.
std::int64_t grouping_bytes(std::int64_t centroids, std::int64_t features);

}  // namespace tilemeans::detail
