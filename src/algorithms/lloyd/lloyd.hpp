#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/callback.hpp>

#include "src/algorithms/shared_steps.hpp"

namespace tilemeans::detail {

/// Lloyd's iterations on the selected rows and one set of centroids.
class Lloyd {
 public:
  Lloyd(const FitContext& fit, MovingCentroids centroids, bool derives_inertia);

  /// Assigns rows and moves the centroids; fills in what `Iteration` says of that. The caller must
  /// count the iteration in the fit's position before anything can throw.
  Iteration iterate(int iterations_done);

  /// For centroids that someone else moved between iterations.
  void note_moves() const { totals_.touch_all(); }

  /// What the last move took off the inertia, if that is derived.
  double gain() const { return gain_; }

 private:
  std::span<const Ranked> farthest_rows(std::int64_t count) const;
  void relocate(std::span<const Ranked> targets) const;

  const FitContext& fit_;
  const ScratchArrays& scratch_;
  MovingCentroids centroids_;
  ClusterTotals totals_;
  bool derives_inertia_;
  double gain_ = 0;
};

}  // namespace tilemeans::detail
