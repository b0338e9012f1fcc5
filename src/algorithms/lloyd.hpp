#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/callback.hpp>

#include "src/algorithms/smallest_keys.hpp"
#include "src/core/arena.hpp"
#include "src/engine/ladder.hpp"

namespace tilemeans::detail {

struct LloydBuffers {
  LloydBuffers(Arena& arena, const Job& job);

  ClusterSums sums;
  KeyedRow* farthest;
  double* shifts;
  double* explained;  ///< Per cluster: scatter about the data's mean, less that about its centroid.
  double* gains;      ///< Per cluster: what its last move took off the inertia.
  std::byte* row_scratch;
  double* row;
};

/// The weighted scatter of all rows about `mean`, from which an iteration's inertia is derived.
struct TotalScatter {
  std::span<const double> mean{};  ///< Empty if nobody wants that inertia.
  double scatter = 0;
};

/// Lloyd's iterations on one set of centroids.
class Lloyd {
 public:
  Lloyd(Call& call, Ladder& ladder, const LloydBuffers& buffers, std::span<double> centroids,
        TotalScatter total);

  /// Assigns rows and moves the centroids; fills in what `Iteration` says of that. If it throws,
  /// the centroids are as they were unless `centroids_are_torn` is left set.
  Iteration iterate(int iterations_done, int max_iter, bool& centroids_are_torn);

 private:
  bool is_empty(std::int64_t cluster) const;
  std::span<const KeyedRow> farthest_rows(Backend& backend, std::int64_t count);
  void move_to_mean(std::int64_t cluster);
  void relocate(std::span<const KeyedRow> targets);

  Call& call_;
  Ladder& ladder_;
  const LloydBuffers& buffers_;
  const ClusterSums& sums_;
  std::span<double> values_;
  Centroids centroids_;
  TotalScatter total_;
};

}  // namespace tilemeans::detail
