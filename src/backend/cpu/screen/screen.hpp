#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/cpu/screen_kernels.hpp"

namespace tilemeans::detail {

/// A grid, and the rules that turn what is measured on it into bounds on canonical distances.
///
/// Clipping or folding into a box never lengthens a distance, and rounding moves a point by its
/// residual. So a true distance is at least |x' - c'| less both margins, and unless a point was
/// clipped it is at most |x' - c'| plus both. A margin is the residual, rounded up, plus `slack`.
class Screen {
 public:
  /// Distances on the grid are below 2^15.5 steps, so each float32 operation on one errs by under
  /// 2^-8, as do centring, scaling and the canonical distance itself. A bound takes under 16.
  static constexpr float slack = 1.0F / 32;

  Screen() = default;
  Screen(const Grid& on, double scale_of_bounds)
      : grid(on),
        unit(static_cast<float>(no_bound /
                                (2 * on.half * std::sqrt(static_cast<double>(on.features))))),
        bound_scale(static_cast<float>(scale_of_bounds)),
        rounding_(1 + static_cast<float>(on.features + 1024) * 0x1p-23F) {}

  float margin(float residual) const { return (residual * rounding_ + slack) * bound_scale; }

  /// At least the true distance whose canonical square is given.
  float at_least(double canonical) const {
    const double length = std::sqrt(canonical) * grid.scale * (1 + 0x1p-20) + 0x1p-10;
    return length < 0x1p100 ? static_cast<float>(length) : HUGE_VALF;
  }

  /// The least `Bound` that is no shorter; above `no_bound` if there is none.
  Bound bound_above(float length) const {
    return static_cast<Bound>(std::min(length * unit + 1, no_bound + 1.0F));
  }

  Grid grid{};
  float unit = 1;  ///< `Bound`s per step.
  float bound_scale = 1;

 private:
  float rounding_ = 1;
};

/// Equal for equal points, and seldom for others, even those that round alike.
inline std::uint32_t hash_of(const GridPoint& point) {
  return (point.hash ^ std::bit_cast<std::uint32_t>(point.residual)) * 0x9e37'79b1U;
}

/// Where a hash belongs in a table of that size.
inline std::int64_t slot_of(std::uint32_t hash, std::int64_t slots) {
  return static_cast<std::int64_t>(hash * static_cast<std::uint64_t>(slots) >> 32);
}

}  // namespace tilemeans::detail
