#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "kernels/common/clusters.hpp"
#include "kernels/cpu/screen_kernels.hpp"
#include "src/backend/cpu/plan/cpu_workspace.hpp"
#include "src/base/host_memory.hpp"
#include "src/base/thread_pool.hpp"

namespace tilemeans::detail {

/// A grid, and the rules that turn what is measured on it into bounds on canonical distances.
///
/// Clipping to a box never lengthens a distance, and rounding moves a point by its residual. So a
/// true distance is at least |x' - c'| less both margins, and unless a point was clipped it is at
/// most |x' - c'| plus both. A margin is the residual, rounded up, plus `slack`.
class Screen {
 public:
  /// Distances on the grid are below 2^15.5 steps, so each float32 operation on one errs by under
  /// 2^-8, as do centring, scaling and the canonical distance itself. A bound takes under 16.
  static constexpr float slack = 1.0F / 32;

  Screen() = default;
  Screen(const Grid& on, double bound_scale);

  float margin(const GridPoint& point) const {
    return (point.residual * rounding_ + slack) * bound_scale_;
  }

  /// At least the true distance whose canonical square is given.
  float at_least(double canonical) const;

  /// The least `Bound` that is no shorter; above `no_bound` if there is none.
  Bound bound_above(float length) const {
    return static_cast<Bound>(std::min(length * unit + 1, no_bound + 1.0F));
  }

  Grid grid{};
  float unit = 1;  ///< `Bound`s per step.

 private:
  float rounding_ = 1;
  float bound_scale_ = 1;
};

/// Centroids on a grid, packed into panels. In each group those that moved come first.
class ScreenedCentroids {
 public:
  explicit ScreenedCentroids(const CentroidBuffers& buffers) : at(buffers) {}

  /// Takes centroids that all count as moved. `tracked` ones are grouped by nearness and may be
  /// given to `update` later.
  void reset(const Screen& screen, Centroids centroids, std::int64_t size_of_group, bool tracked,
             HostMemory& memory, ThreadPool& pool, const std::function<void(std::int64_t)>& poll);

  /// Takes the same centroids' next positions.
  void update(const Screen& screen, Centroids centroids, ThreadPool& pool);

  int members(std::int64_t group) const {
    return static_cast<int>(std::min(group_size, exact.count - group * group_size));
  }

  const CentroidBuffers at;
  Centroids exact{};
  std::int64_t group_size = panel_centroids;
  std::int64_t groups = 0;
  float margin = 0;  ///< The largest of any centroid, for lower bounds.

 private:
  void refresh(const Screen& screen, bool all_moved, ThreadPool& pool);
  void refresh_group(const Screen& screen, std::int64_t group, bool all_moved);
  void round(const Screen& screen, const ScreenKernels& kernels, std::int32_t centroid);
  void pack(const Grid& grid, std::int64_t group);

  bool tracked_ = false;
};

}  // namespace tilemeans::detail
