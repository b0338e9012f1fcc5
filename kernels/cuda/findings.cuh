#pragma once

// How any screen records what it finds about a row. Many blocks may do so for one row at once.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/screen.hpp"

namespace tilemeans::detail {

/// Returns the new value. Floats that are not negative are ordered as their bits are.
__device__ inline float lower_to(float* bound, float value) {
  return fminf(value,
               __int_as_float(atomicMin(reinterpret_cast<int*>(bound), __float_as_int(value))));
}

class RowFindings {
 public:
  __device__ RowFindings(const Screening& screening, std::int64_t row)
      : screening_(screening),
        row_(row),
        norms_(screening.row_norms[row]),
        largest_residual_(*screening.largest_residual) {}

  __device__ Finding& finding() const { return screening_.findings[row_]; }
  __device__ ScoredPair* list() const {
    return screening_.pairs + row_ * (screening_.most_rivals + pairs_beside_rivals);
  }

  /// Any value that another block has left will do.
  __device__ float upper() const { return *static_cast<const volatile float*>(&finding().upper); }

  __device__ float upper_by(ScoredPair pair) const {
    const RoundedNorms centroid = screening_.centroid_norms[pair.position];
    return screening_.hopes ? screening_.bound.hope(pair.score, norms_, centroid)
                            : screening_.bound.upper(pair.score, norms_, centroid);
  }

  /// No higher score is wanted of a row with this upper bound.
  __device__ float threshold(float upper) const {
    return screening_.bound.threshold(screening_.frame.reach(upper), norms_, largest_residual_);
  }

  __device__ bool has_overflowed() const {
    return *static_cast<const volatile std::int32_t*>(&finding().rivals) > screening_.most_rivals;
  }

  /// What to start from. A row whose list has overflowed wants nothing more of this screen.
  __device__ float first_threshold() const {
    if (screening_.sought == Sought::front) return screening_.bound.largest_score;
    return has_overflowed() ? -INFINITY : threshold(upper());
  }

  /// Returns the first of `count` places, which may be past the list's end.
  __device__ int take_places(int count) const { return atomicAdd(&finding().rivals, count); }

  /// For a pair that is neither the front nor listed.
  __device__ void pass_over(ScoredPair pair) const {
    if (screening_.lower_bounds == nullptr || pair.score == INFINITY) return;
    const std::int64_t group = screening_.layout.group_of(pair.position);
    lower_to(&screening_.lower_bounds[group * screening_.lower_bound_stride + row_],
             screening_.bound.lower(pair.score, norms_, largest_residual_));
  }

  /// False if the list is full.
  __device__ bool add_rival(ScoredPair pair) const {
    const int place = take_places(1);
    if (place < screening_.most_rivals) list()[place] = pair;
    return place < screening_.most_rivals;
  }

  /// Enters the best of some pairs, and returns the threshold for the others.
  __device__ float submit(ScoredPair best) const {
    const PairKey key = key_of(best);
    const ScoredPair loser = pair_of(greater(key, atomicMin(&finding().front, key)));
    if (screening_.sought == Sought::front) return -INFINITY;
    const float limit =
        threshold(screening_.sought == Sought::nearest ? lower_to(&finding().upper, upper_by(best))
                                                       : upper());
    if (loser.score > limit || !add_rival(loser)) pass_over(loser);
    return limit;
  }

 private:
  const Screening& screening_;
  std::int64_t row_;
  RoundedNorms norms_;
  float largest_residual_;
};

}  // namespace tilemeans::detail
