#pragma once

// Every bound by which the GPU skips a centroid, with its proof. Distances here are true ones (not
// squared) in the frame's units: a point x stands at y = (x - centre) * scale.
//
// Rounding. y is clamped to the box |value| <= 2^15 and rounded to half precision, giving x'. Its
// distance from the clamped y, the residual r, is measured. Clamping never lengthens a distance, so
// for a row and a centroid at distance D, with D' = |x' - c'|,
//
//   D >= D' - r_x - r_c   always, and   D <= D' + r_x + r_c   if neither was clamped.         (1)
//
// Accumulation. Let X = |x'|^2, C = |c'|^2. The bias is (1/2 - g) C, so the exact score is
// t = (1/2 - g) C - x'.c', and D'^2 = X + 2t + 2gC. The magnitudes of its terms add up to at most
// M = C/2 + |x'||c'| <= X/2 + C. Products of halves are exact, and a tensor core loses under
// 2^-22 M for each of its d + 17 additions even if it truncates; the spare bits lose 2^-19 M. With
// g = (d + 32) 2^-22 + 2^-19, which leaves 2^-19 M for rounding X, C, the bias and the formulas
// below, the reported score s is within gM of t. Therefore
//
//   (1 - g) X + 2s  <=  D'^2  <=  (1 + g) X + 2s + 4gC.                                       (2)
//
// The left side does not name the centroid, and grows with s, so the lowest score of a set bounds
// the whole set. Neither need r_c: it is at most the largest residual, and at most
// 2^-11 |c'| + 2^-14 sqrt(d) with |c'| <= |x'| + D', which an outlying centroid cannot spoil.
//
// The canonical distance. Labels follow it, not D. A centroid is skipped only if its lower bound is
// strictly above `reach` of another's upper bound, and then its canonical distance is strictly the
// greater too.

#include <cmath>
#include <cstdint>

#include "kernels/common/canonical.hpp"
#include "kernels/cuda/records.hpp"

namespace tilemeans::detail {

/// A frame puts typical centroids this far from its centre, in the middle of the operands' range.
inline constexpr float typical_radius = 64;
inline constexpr double largest_operand = 0x1p15;
inline constexpr double smallest_operand = 0x1p-14;  ///< Smaller values become 0.

/// Factors that outweigh the rounding of a few float32 operations.
inline constexpr float rounded_up = 1 + 0x1p-21F;
inline constexpr float rounded_down = 1 - 0x1p-21F;

/// Added to upper bounds, so that underflow can be ignored in them and in their squares.
inline constexpr float least_bound = 0x1p-50F;

struct BoundModel {
  double scale;              ///< The frame's: a power of two.
  float accumulation;        ///< g.
  float residual_factor;     ///< 1, except in tests.
  float flushed_residual;    ///< 2^-14 sqrt(d).
  float canonical_relative;  ///< `canonical_error`, in the frame's units.
  float canonical_absolute;

  /// At least the distance whose canonical square is `canonical`.
  TILEMEANS_HOST_DEVICE float upper_bound(double canonical) const {
    const double distance = sqrt(canonical) * scale;
    return widened(distance < 0x1p120 ? static_cast<float>(distance) : INFINITY);
  }

  /// Beyond this, a centroid is farther by the canonical distance than one within `upper`.
  TILEMEANS_HOST_DEVICE float reach(float upper) const { return widened(widened(upper)); }

  /// At least the canonical distance of every centroid within `upper`.
  TILEMEANS_HOST_DEVICE double canonical_limit(float upper) const {
    const double distance = static_cast<double>(widened(upper)) / scale;
    return distance * distance;
  }

  /// At most the distance of every centroid whose score is `score` or more.
  TILEMEANS_HOST_DEVICE float screen_lower(float score, RoundedNorms row,
                                           float largest_residual) const {
    const float rounded = sqrtf(fmaxf((1 - accumulation) * row.squared + 2 * score, 0));
    const float by_norm = 0x1.01p-11F * (sqrtf(row.squared) + rounded) + flushed_residual;
    const float residuals = (row.residual + fminf(largest_residual, by_norm)) * residual_factor;
    return fmaxf(rounded * rounded_down - residuals * rounded_up - least_bound, 0);
  }

  /// At least the distance of the centroid that has this score.
  TILEMEANS_HOST_DEVICE float screen_upper(float score, RoundedNorms row,
                                           RoundedNorms centroid) const {
    if (row.clamped != 0 || centroid.clamped != 0) return INFINITY;
    const float squared =
        (1 + accumulation) * row.squared + 2 * score + 4 * accumulation * centroid.squared;
    const float residuals = (row.residual + centroid.residual) * residual_factor;
    return (sqrtf(fmaxf(squared, 0)) + residuals) * rounded_up + least_bound;
  }

 private:
  /// One step between a true distance and the root of a canonical one, in either direction.
  TILEMEANS_HOST_DEVICE float widened(float distance) const {
    return (distance + canonical_absolute) * (rounded_up + canonical_relative);
  }
};

inline BoundModel make_bound_model(std::int64_t features, double scale, double bound_scale) {
  const CanonicalError canonical = canonical_error(features);
  const auto d = static_cast<double>(features);
  const double spare_bits = 0x1p-23 * (1 << screen_spare_bits);
  const double absolute = 2 * canonical.absolute * scale;
  return {.scale = scale,
          .accumulation = static_cast<float>(((d + 32) * 0x1p-22 + spare_bits) * bound_scale),
          .residual_factor = static_cast<float>(bound_scale),
          .flushed_residual = static_cast<float>(1.01 * smallest_operand * std::sqrt(d)),
          .canonical_relative = static_cast<float>(2 * canonical.relative),
          .canonical_absolute =
              absolute < 0x1p120 ? static_cast<float>(absolute) + least_bound : INFINITY};
}

}  // namespace tilemeans::detail
