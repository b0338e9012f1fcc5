#pragma once

// The one definition of distance, and the formulas built directly on it.

#include <cstdint>

#include "kernels/common/portable.hpp"

namespace tilemeans::detail {

inline constexpr int canonical_lanes = 16;

/// Lane l adds the squares of terms l, l + 16, ... in turn; then lanes 8, 4, 2 and 1 apart are
/// added. SIMD registers and half a warp can both follow this order, and may leave out a lane that
/// has no term: adding zero is exact.
template <class TermAt>
TILEMEANS_HOST_DEVICE double canonical_sum_of_squares(std::int64_t count, TermAt term_at) {
  double lanes[canonical_lanes] = {};
  for (std::int64_t first = 0; first < count; first += canonical_lanes) {
    for (int lane = 0; lane < canonical_lanes; ++lane) {
      if (first + lane < count) {
        const double term = term_at(first + lane);
        lanes[lane] += term * term;
      }
    }
  }
  for (int apart = canonical_lanes / 2; apart > 0; apart /= 2) {
    for (int lane = 0; lane < apart; ++lane) lanes[lane] += lanes[lane + apart];
  }
  return lanes[0];
}

/// The squared distance in float64.
template <class Row>
TILEMEANS_HOST_DEVICE double canonical_distance(const Row* row, const double* centroid,
                                                std::int64_t features) {
  return canonical_sum_of_squares(
      features, [=](std::int64_t f) { return static_cast<double>(row[f]) - centroid[f]; });
}

/// Whether (distance, index) beats the best so far. Ties go to the lowest index.
TILEMEANS_HOST_DEVICE inline bool is_nearer(double distance, std::int32_t index,
                                            double best_distance, std::int32_t best_index) {
  return distance < best_distance || (distance == best_distance && index < best_index);
}

/// The square root of a canonical distance is within `relative * t + absolute` of the true
/// distance t. Every bound that skips a centroid allows for this.
struct CanonicalError {
  double relative;
  double absolute;
};

TILEMEANS_HOST_DEVICE inline CanonicalError canonical_error(std::int64_t features) {
  // A term passes through at most features / 16 + 7 roundings. A square that underflows loses
  // under 2^-1074, and sqrt(features * 2^-1074) is below 2^-505 for any 64-bit count.
  return {static_cast<double>(ceil_div<std::int64_t>(features, canonical_lanes) + 8) * 0x1p-53,
          0x1p-505};
}

/// One value of a standardized row or centroid.
template <class Row>
TILEMEANS_HOST_DEVICE Row standardized(double value, double mean, double scale) {
  return static_cast<Row>((value - mean) / scale);
}

}  // namespace tilemeans::detail
