#pragma once

#include <optional>

#include "src/algorithms/hierarchy/partition.hpp"

namespace tilemeans::detail {

/// Finds k centroids in two levels. To a fit it is a way of seeding: the first round finds the
/// coarse clusters, each later one splits one of them, and no iterations follow.
class Hierarchy {
 public:
  Hierarchy(const FitContext& fit, RandomStream random) : fit_(fit), random_(random) {}

  /// If it throws, `run` is unchanged.
  void run_round(RunState& run);

 private:
  void find_coarse(RunState& run);
  void split(std::int64_t part, RunState& run);
  std::int64_t drop_empty(MovingCentroids centroids) const;
  std::int64_t share_of(const Partition& partition, std::int64_t part, std::int64_t left) const;
  RunState cluster(MovingCentroids centroids, int max_iter, int evening_iterations,
                   RandomStream random);

  const FitContext& fit_;
  RandomStream random_;
  std::optional<Partition> partition_;
};

}  // namespace tilemeans::detail
