#pragma once

// What algorithms and back ends say to each other about clusters. A pointer here is a *handle*: it
// is to the memory where the fit's arrays live, which may be a GPU's.

#include <cfloat>
#include <cmath>
#include <cstdint>

#include <tilemeans/input.hpp>

#include "kernels/common/quotient.hpp"
#include "kernels/common/unit_length.hpp"

namespace tilemeans::detail {

/// Row-major centroids. They are held as float64 whatever the rows' type: a float32 fit rounds each
/// one to float32, and widening it again is exact.
struct Centroids {
  const double* values = nullptr;
  std::int64_t count = 0;
  std::int64_t features = 0;

  TILEMEANS_HOST_DEVICE const double* operator[](std::int64_t index) const {
    return values + index * features;
  }
  Centroids slice(std::int64_t first, std::int64_t size) const {
    return {(*this)[first], size, features};
  }
};

/// Centroids that an algorithm moves, with the weight of the rows behind each.
struct MovingCentroids {
  double* values = nullptr;
  double* weights = nullptr;
  std::int64_t count = 0;
  std::int64_t features = 0;

  TILEMEANS_HOST_DEVICE double* operator[](std::int64_t index) const {
    return values + index * features;
  }
  Centroids view() const { return {values, count, features}; }
  MovingCentroids slice(std::int64_t first, std::int64_t size) const {
    return {(*this)[first], weights + first, size, features};
  }
};

/// Every cluster's exact sums.
struct ClusterSums {
  SumLayout layout{};
  std::int64_t count = 0;
  Limb* limbs = nullptr;            ///< `count` records.
  std::uint8_t* touched = nullptr;  ///< Per cluster: whether its record may have changed.

  TILEMEANS_HOST_DEVICE Limb* record(std::int64_t cluster) const {
    return limbs + cluster * layout.record_limbs();
  }
  TILEMEANS_HOST_DEVICE LimbView sum(std::int64_t cluster, std::int64_t feature) const {
    return {record(cluster) + feature, layout.features, layout.values};
  }
  TILEMEANS_HOST_DEVICE LimbView weight(std::int64_t cluster) const {
    return {record(cluster) + layout.weight_offset(), 1, layout.weight};
  }
  /// The weight, rounded and finite.
  TILEMEANS_HOST_DEVICE double mass(std::int64_t cluster) const {
    return lesser(rounded(weight(cluster)), DBL_MAX);
  }
  TILEMEANS_HOST_DEVICE bool is_empty(std::int64_t cluster) const {
    // Weights are not negative, so neither is any limb of their sum.
    for (int i = 0; i < layout.weight.limbs; ++i) {
      if (weight(cluster)[i] != 0) return false;
    }
    return true;
  }
};

/// What passes over the rows add to, in the type that atomicAdd takes.
struct PassCounts {
  Limb rows_changed = 0;
  Limb pairs_scored = 0;  ///< Row-centroid pairs computed at any precision.

  PassCounts& operator+=(const PassCounts& more) {
    rows_changed += more.rows_changed;
    pairs_scored += more.pairs_scored;
    return *this;
  }
};

/// A row, or a cluster, in a ranking. The smallest key comes first, and ties go to the lowest
/// index.
struct Ranked {
  double key;
  std::int64_t index;
  double distance = 0;  ///< Canonical, where the ranking is by distances.

  /// What fills a ranking of more rows than there are.
  TILEMEANS_HOST_DEVICE static Ranked nobody() { return {HUGE_VAL, -1}; }

  friend bool operator<(const Ranked& a, const Ranked& b) {
    return a.key < b.key || (a.key == b.key && a.index < b.index);
  }
};

TILEMEANS_HOST_DEVICE inline double round_to(DataType type, double value) {
  constexpr double largest = FLT_MAX;
  return type == DataType::float32 ? static_cast<float>(lesser(greater(value, -largest), largest))
                                   : value;
}

/// Where centroids may lie: they are exact in the rows' type, and for cosine of length 1.
struct Space {
  std::int64_t features;
  DataType type;
  bool spherical;

  /// Moves a centroid to the place nearest a target, and calls visit(feature, before, after,
  /// detail). each_target(take) calls take(feature, target, detail) for this lane's features, and
  /// may read their old values. On the sphere a target of 0 leaves the centroid where it is.
  template <class Lanes, class EachTarget, class Visit>
  TILEMEANS_HOST_DEVICE void move(double* centroid, EachTarget each_target, Visit visit) const {
    if (!spherical) {
      each_target([&](auto f, double target, double detail) {
        const double before = centroid[f];
        visit(f, before, centroid[f] = round_to(type, target), detail);
      });
      return;
    }
    const UnitScale scale = unit_scale_from([&](double prescale) {
      typename Lanes::Sum squares;
      each_target([&](auto f, double target, double /*detail*/) {
        squares.add(f, square(target * prescale));
      });
      return squares.total();
    });
    each_target([&](auto f, double target, double detail) {
      const double before = centroid[f];
      if (scale.has_direction()) centroid[f] = round_to(type, scale(target));
      visit(f, before, centroid[f], detail);
    });
  }

  /// The same for target(feature); returns the squared distance moved.
  template <class Lanes, class Target>
  TILEMEANS_HOST_DEVICE double move_to(double* centroid, Target target) const {
    typename Lanes::Sum shift;
    move<Lanes>(
        centroid,
        [&](auto take) { Lanes::each(features, [&](auto f) { take(f, target(f), 0.0); }); },
        [&](auto f, double before, double after, double /*detail*/) {
          shift.add(f, square(after - before));
        });
    return shift.total();
  }
};

}  // namespace tilemeans::detail
