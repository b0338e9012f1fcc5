#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "kernels/common/unit_length.hpp"
#include "src/data/rows.hpp"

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

  /// What `place` needs to know of the whole of target(feature).
  template <class Target>
  UnitScale scale_of(Target target) const {
    return spherical ? unit_scale(features, target) : UnitScale{1, 1};
  }

  /// One feature of the place nearest a target. On the sphere a target of 0 leaves it as `before`.
  double place(UnitScale scale, double target, double before) const {
    return scale.has_direction() ? round_to(type, spherical ? scale(target) : target) : before;
  }

  /// Moves a centroid to the place nearest target(feature), and calls visit(feature, before,
  /// after). `target` may read that feature's old value.
  template <class Target, class Visit>
  void move(double* centroid, Target target, Visit visit) const {
    const UnitScale scale = scale_of(target);
    for (std::int64_t f = 0; f < features; ++f) {
      const double before = centroid[f];
      centroid[f] = place(scale, target(f), before);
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
