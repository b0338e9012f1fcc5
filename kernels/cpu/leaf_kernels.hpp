#pragma once

// Canonical distances for rows of at most four features, one row in each SIMD lane.

#include <cstdint>
#include <span>

#include <tilemeans/input.hpp>

#include "kernels/common/limbs.hpp"

namespace tilemeans::detail {

inline constexpr int leaf_rows = 64;
inline constexpr int most_leaf_features = 4;

/// `leaf_rows` rows, column after column, and the centroids that may be nearest to one of them.
struct Leaf {
  const void* columns;
  const double* centroids;
  std::span<const std::int32_t> candidates;  ///< In any order.
};

struct LeafKernels {
  /// Returns a bit for each row whose label differs from `before`.
  std::uint64_t (*nearest)(const Leaf& leaf, const std::int32_t* before, std::int32_t* labels,
                           double* distances);

  /// Adds each row's `seeding_gain` to gains[candidate].
  void (*add_gains)(const Leaf& leaf, const double* current, const double* says, Limb* gains);

  /// `RowKernels::add_row` for each row whose bit is set. The format must be `in_normal_range`.
  void (*add_rows)(const void* columns, std::uint64_t rows, double sign, LimbFormat format,
                   Limb* sums);
};

LeafKernels leaf_kernels(DataType type, std::int64_t features);

}  // namespace tilemeans::detail
