#pragma once

// The bounds that let a screen skip rows from one pass to the next.

#include <cstdint>
#include <limits>
#include <span>

namespace tilemeans::detail {

inline constexpr std::int32_t no_score = std::numeric_limits<std::int32_t>::min();

/// Bounds are 16-bit fixed point. A reach of `no_bound + 1` is never pruned.
using Bound = std::uint16_t;
inline constexpr Bound no_bound = 65534;

/// One group's bounds for a block of rows, and what decides who must look at the group.
struct GroupCheck {
  Bound* bounds;
  const Bound* reach;      ///< Per row: its own centroid is no farther than this.
  const Bound* own_moved;  ///< Per row: all ones or 0.
  Bound drift;             ///< The farthest that a member moved,
  Bound lesser_drift;      ///< and one that is not among the far movers.
  bool all_moved;          ///< Whether scoring the movers scores every member.
  int rows;
};

/// A block's history, where all centroids are one group, and how far they have moved.
struct Drifting {
  const std::int32_t* labels;
  float* uppers;
  Bound* bounds;
  const float* drifts;  ///< Of each centroid.
  Bound drift;          ///< The farthest.
  float unit;           ///< `Bound`s per step.
  int rows;
};

/// The rows that must score a whole group, only its movers, or only those that moved far. A list
/// has room for `screen_row_multiple` entries more than there are rows.
struct RowLists {
  std::span<std::uint16_t> whole_group;
  std::span<std::uint16_t> movers;
  std::span<std::uint16_t> far_movers;
};

/// For the best instruction set.
struct BoundKernels {
  /// least[i] = min(least[i], bounds[i] - drift)
  void (*take_least)(const Bound* bounds, Bound drift, int rows, Bound* least);

  /// Moves the bounds, and lists the rows whose labels they no longer keep.
  int (*list_unbounded)(const Drifting& history, std::uint16_t* list);

  /// Lists who must score what, and leaves in each bound what it says of the members not scored.
  RowLists (*list_rows)(const GroupCheck& check, const RowLists& room);

  /// Lowers bounds to (sqrt(norm - 2 best) - margin - extra_margin) * unit, and resets `best`.
  void (*lower_bounds)(std::int32_t* best, const std::int32_t* norms, const float* margins,
                       float extra_margin, float unit, int rows, Bound* bounds);
};

BoundKernels bound_kernels();

}  // namespace tilemeans::detail
