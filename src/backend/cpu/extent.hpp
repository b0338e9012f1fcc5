#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/clusters.hpp"
#include "kernels/cpu/screen_kernels.hpp"
#include "src/backend/cpu/assigner.hpp"
#include "src/backend/cpu/plan/screen_workspace.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {

/// The `index`th of `count` rows spread over the input, as float64 in `buffers.sample`.
const double* sample_row(const Rows& rows, const ExtentBuffers& buffers, std::int64_t index,
                         std::int64_t count);

/// Sets `low` and `high` to a box around the rows that leaves out far outliers, which would
/// otherwise take all of a grid's resolution. The box never affects a result. Returns `buffers`.
ExtentBuffers find_extent(const CpuContext& context, const ExtentBuffers& buffers);

/// Sets them to a box that rows labelled by these centroids are likely to lie in.
void guess_extent(Centroids centroids, const ExtentBuffers& buffers);

/// This keeps the underflow in `canonical_error` below a thousandth of a step.
inline constexpr double most_grid_scale = 0x1p494;

/// The finest grid over that box on which no score overflows. Writes `buffers.offsets`.
Grid make_grid(const ExtentBuffers& buffers, std::int64_t features);

}  // namespace tilemeans::detail
