#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "kernels/common/unit_length.hpp"
#include "src/core/rows.hpp"

namespace tilemeans::detail {

inline double round_to(DataType type, double value) {
  constexpr double largest = std::numeric_limits<float>::max();
  return type == DataType::float32 ? static_cast<float>(std::clamp(value, -largest, largest))
                                   : value;
}

constexpr double square(double value) { return value * value; }

/// Where centroids may lie: they are exact in the rows' type, and for cosine of length 1.
struct Space {
  explicit Space(const Rows& rows)
      : features(rows.features()), type(rows.type()), spherical(rows.scaling().to_unit_length) {}

  /// Moves a centroid to the place nearest target(feature), and calls visit(feature, before,
  /// after). On the sphere a target of 0 leaves it where it is. `target` may read that feature's
  /// old value.
  template <class Target, class Visit>
  void move(double* centroid, Target target, Visit visit) const {
    const UnitScale scale = spherical ? unit_scale(features, target) : UnitScale{1, 1};
    for (std::int64_t f = 0; f < features; ++f) {
      const double before = centroid[f];
      if (scale.has_direction())
        centroid[f] = round_to(type, spherical ? scale(target(f)) : target(f));
      visit(f, before, centroid[f]);
    }
  }

  template <class Target>
  void move(double* centroid, Target target) const {
    move(centroid, target, [](std::int64_t, double, double) {});
  }

  std::int64_t features;
  DataType type;
  bool spherical;
};

}  // namespace tilemeans::detail
