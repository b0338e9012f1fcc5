#pragma once

// Canonical distances for rows of at most four features, one row in each SIMD lane.

#include <cstdint>
#include <span>

#include <tilemeans/input.hpp>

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
  void (*add_gains)(const Leaf& leaf, const double* current, const double* weights, double unit,
                    std::uint64_t* gains);
};

LeafKernels leaf_kernels(DataType type, std::int64_t features);

}  // namespace tilemeans::detail
