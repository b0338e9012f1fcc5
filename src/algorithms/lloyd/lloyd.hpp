#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/callback.hpp>

#include "src/algorithms/placing.hpp"
#include "src/algorithms/summing.hpp"

namespace tilemeans::detail {

/// What moving the centroids takes, by Lloyd's rule or a mini-batch's.
struct UpdateBuffers {
  UpdateBuffers(Arena& arena, const Job& job, bool shared);

  SumBuffers sums;
  KeyedRow* ranking;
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

/// Centroids that an algorithm moves, with the weight of the rows behind each.
struct MovingCentroids {
  std::span<double> values;
  std::span<double> weights;

  Centroids view() const {
    return {values.data(), std::ssize(weights), std::ssize(values) / std::ssize(weights)};
  }
  double* operator[](std::int64_t index) const {
    return values.data() + index * (std::ssize(values) / std::ssize(weights));
  }
};

/// Lloyd's iterations on the ladder's rows and one set of centroids.
class Lloyd {
 public:
  Lloyd(Call& call, Ladder& ladder, const UpdateBuffers& buffers, MovingCentroids centroids,
        TotalScatter total);

  /// Assigns rows and moves the centroids; fills in what `Iteration` says of that. If it throws,
  /// the centroids are as they were unless `centroids_are_torn` is left set.
  Iteration iterate(int iterations_done, int max_iter, bool& centroids_are_torn);

  /// For a centroid that someone else moved between iterations.
  void note_moved(std::int64_t cluster) { totals_.feign_change(cluster); }

  /// What the last move took off the inertia, if that is derived.
  double gain() const { return gain_; }

 private:
  std::span<const KeyedRow> farthest_rows(std::int64_t count);
  void move_to_mean(std::int64_t cluster);
  void relocate(std::span<const KeyedRow> targets);

  Call& call_;
  Ladder& ladder_;
  const UpdateBuffers& buffers_;
  Space space_;
  MovingCentroids moving_;
  Centroids centroids_;
  ClusterTotals totals_;
  TotalScatter total_;
  double gain_ = 0;
};

}  // namespace tilemeans::detail
