#pragma once

#include <cstdint>

namespace tilemeans::detail {

/// The loops of the sparse method, for the best instruction set.
struct SparseKernels {
  /// Adds `factor` times the values to the scores.
  void (*add_scaled)(const double* values, std::int64_t count, double factor, double* scores);

  double (*minimum)(const double* values, std::int64_t count);

  /// These write the places of some values in rising order, and return how many there are.
  std::int64_t (*list_at_most)(const double* values, std::int64_t count, double limit,
                               std::int32_t* places);
  std::int64_t (*list_non_zeros)(const double* values, std::int64_t count, std::int32_t* places);

  /// Adds the squares of `layers` x 16 terms to the 16 lanes of a canonical sum, layer by layer.
  void (*add_squares)(const double* terms, std::int64_t layers, double* lanes);
};

SparseKernels sparse_kernels();

}  // namespace tilemeans::detail
