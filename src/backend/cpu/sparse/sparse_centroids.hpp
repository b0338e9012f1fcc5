#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "kernels/cpu/sparse_kernels.hpp"
#include "src/backend/cpu/assigner.hpp"
#include "src/backend/cpu/plan/sparse_workspace.hpp"

namespace tilemeans::detail {

/// The centroids' non-zeros, arranged twice: by feature for a row's products with all of them, and
/// by centroid for its canonical distance from one. What has no room is read from the centroids.
class SparseCentroids {
 public:
  SparseCentroids(const CpuContext& context, const SharedSparseBuffers& shared,
                  std::span<const SparseBuffers> workers)
      : context_(context), shared_(shared), workers_(workers) {}

  /// Also sets the buffers' `squared_lengths`.
  void arrange(Centroids centroids);

  /// Adds `factor` times the row's product with each centroid to that centroid's score, term by
  /// term in the order of the row's columns.
  void add_products(SparseRow row, double factor, double* scores) const;

  /// `canonical_distance`, to the bit.
  double distance(SparseRow row, std::int32_t centroid, const SparseBuffers& own) const;

 private:
  void lay_in_lanes(std::int64_t centroid, std::int32_t* places);
  template <class Visit>
  void for_each_non_zero(Visit visit) const;
  void place_postings();
  double distance_in_layers(SparseRow row, LayerRange range, std::uint64_t* stops) const;

  const CpuContext& context_;
  const SharedSparseBuffers& shared_;
  std::span<const SparseBuffers> workers_;
  SparseKernels kernels_ = sparse_kernels();
  decltype(RowKernels::distance) whole_distance_ = row_kernels(DataType::float64).distance;
  Centroids centroids_;
  std::atomic<std::int64_t> layers_taken_ = 0;
};

}  // namespace tilemeans::detail
