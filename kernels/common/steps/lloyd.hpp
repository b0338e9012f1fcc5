#pragma once

// The steps of Lloyd's iteration. See steps.hpp for what a step is.

#include <cstdint>

#include "kernels/common/steps/shared.hpp"

namespace tilemeans::detail {

/// Counts the empty clusters, and keys all so that sorting puts those first.
struct FindEmpty {
  ClusterSums sums;
  Ranked* ranking;
  Limb* count;
  const double* earlier_weights = nullptr;  ///< If given, a cluster that has some is not empty.

  std::int64_t items() const { return sums.count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    const bool empty =
        sums.is_empty(cluster) && (earlier_weights == nullptr || earlier_weights[cluster] == 0);
    ranking[cluster] = {empty ? 0.0 : 1.0, cluster};
    if (empty) Lanes::add(count, 1);
  }
};

/// Moves each centroid whose sums have changed to the mean of its rows.
///
/// With m a cluster's mean and w its weight, its rows' scatter about any point p is their scatter
/// about m plus w |m - p|^2. The inertia follows from that, for p the data's mean and the centroid
/// before and after the move. A centroid rounded to float32 is too coarse to stand in for m.
struct MoveToMeans {
  Space space;
  ClusterSums sums;
  MovingCentroids centroids;
  const double* data_mean;  ///< Null if only the shift is wanted.
  MoveTerms* terms;

  std::int64_t items() const { return centroids.count; }
  std::int64_t width() const { return space.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t cluster) const {
    const bool touched = sums.touched[cluster] != 0;
    Lanes::meet();
    if (!touched) {
      if (Lanes::leads()) terms[cluster].shift = terms[cluster].gain = 0;
      return;
    }
    const double mass = sums.mass(cluster);
    const MoveTerms moved = sums.is_empty(cluster) ? MoveTerms{0, 0, 0} : move<Lanes>(cluster);
    if (!Lanes::leads()) return;
    sums.touched[cluster] = 0;
    centroids.weights[cluster] = mass;
    terms[cluster] = {moved.shift, mass * moved.explained, mass * moved.gain};
  }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE MoveTerms move(std::int64_t cluster) const {
    const DataType type = space.spherical ? DataType::float64 : space.type;
    typename Lanes::Sum shift;
    typename Lanes::Sum explained;
    typename Lanes::Sum gain;
    space.move<Lanes>(
        centroids[cluster],
        [&](auto take) { Lanes::each_mean(sums, cluster, type, Wanted::rounded_and_close, take); },
        [&](auto f, double before, double after, double mean) {
          shift.add(f, square(after - before));
          if (data_mean == nullptr) return;
          const double left = square(mean - after);
          explained.add(f, square(mean - data_mean[f]) - left);
          gain.add(f, square(mean - before) - left);
        });
    return {shift.total(), explained.total(), gain.total()};
  }
};

/// Puts the centroids of empty clusters on rows.
struct MoveOntoRows {
  const Ranked* clusters;
  const Ranked* targets;
  Centroids rows;  ///< The targets' values.
  MovingCentroids centroids;
  MoveTerms* terms;

  std::int64_t items() const { return rows.count; }
  std::int64_t width() const { return rows.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t item) const {
    if (targets[item].index < 0) return;
    const std::int64_t cluster = clusters[item].index;
    const double shift = Lanes::distance(rows[item], centroids[cluster], rows.features);
    Lanes::each(rows.features, [&](auto f) { centroids[cluster][f] = rows[item][f]; });
    if (Lanes::leads()) terms[cluster].shift = shift;
  }
};

}  // namespace tilemeans::detail
