#pragma once

// The one formula that scales a row or a centroid to length 1.

#include <cmath>
#include <cstdint>

#include "kernels/common/canonical.hpp"

namespace tilemeans::detail {

struct UnitScale {
  double prescale;  ///< A power of two that keeps the squares within range.
  double length;    ///< Of the prescaled values.

  /// False if all values are 0, or one is not finite.
  TILEMEANS_HOST_DEVICE bool has_direction() const { return length > 0 && length < 0x1p1000; }

  /// Whether values of type `Row` are as near to length 1 as scaling would bring them. Those are
  /// left alone, so that scaling twice changes nothing.
  template <class Row>
  TILEMEANS_HOST_DEVICE bool is_settled(std::int64_t features) const {
    const double slack = 4 * canonical_error(features).relative + (sizeof(Row) == 4 ? 0x1p-23 : 0);
    return prescale == 1 && length >= 1 - slack && length <= 1 + slack;
  }

  TILEMEANS_HOST_DEVICE double operator()(double value) const { return value * prescale / length; }
};

/// squares(p) sums the squares of p times each value, in the order of `canonical_distance`.
template <class Squares>
TILEMEANS_HOST_DEVICE UnitScale unit_scale_from(Squares squares) {
  const double sum = squares(1.0);
  if (sum >= 0x1p-900 && sum <= 0x1p900) return {1, sqrt(sum)};
  const double prescale = sum < 1 ? 0x1p600 : 0x1p-600;
  return {prescale, sqrt(squares(prescale))};
}

/// For values that value_at(feature) gives.
template <class ValueAt>
TILEMEANS_HOST_DEVICE UnitScale unit_scale(std::int64_t features, ValueAt value_at) {
  return unit_scale_from([&](double prescale) {
    return canonical_sum_of_squares(features,
                                    [&](std::int64_t f) { return value_at(f) * prescale; });
  });
}

/// A row with no direction stays as it is, so that the check of values can name it.
template <class Row, class Stored>
void scale_to_unit_length(Stored* values, std::int64_t features) {
  const UnitScale scale =
      unit_scale(features, [&](std::int64_t f) { return static_cast<double>(values[f]); });
  if (!scale.has_direction() || scale.is_settled<Row>(features)) return;
  for (std::int64_t f = 0; f < features; ++f) values[f] = static_cast<Row>(scale(values[f]));
}

}  // namespace tilemeans::detail
