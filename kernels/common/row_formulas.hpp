#pragma once

// What is worked out for one row alone, by its number: whether it is picked, drawn or a juror.

#include <cstdint>

#include "kernels/common/clusters.hpp"
#include "kernels/common/random.hpp"

namespace tilemeans::detail {

/// Numbers some rows among others, in rising order.
struct Spacing {
  enum class Kind {
    all,
    /// One row from each of `parts` equal stretches of `among`, so that sorted data is covered and
    /// periodic data is not aliased.
    stretches,
    /// Runs of rows are dealt out to `parts` batches, a run each from every stretch.
    dealt,
  };

  Kind kind = Kind::all;
  std::int64_t among = 0;
  std::int64_t parts = 1;
  std::int64_t batch = 0;
  std::int64_t run_length = 1;
  RandomStream random{};

  TILEMEANS_HOST_DEVICE std::int64_t operator()(std::int64_t index) const {
    if (kind == Kind::all) return index;
    if (kind == Kind::stretches) {
      const std::int64_t first = stretch_start(index);
      return first + random.below(stretch_start(index + 1) - first, index);
    }
    const std::int64_t stretch = index / run_length;
    const std::int64_t run = (batch + random.below(parts, stretch)) % parts;
    return (stretch * parts + run) * run_length + index % run_length;
  }

 private:
  /// stretch * among / parts. All three are at most 2^40, so it is divided in two steps.
  TILEMEANS_HOST_DEVICE std::int64_t stretch_start(std::int64_t stretch) const {
    const std::int64_t high = (stretch >> 20) * among;
    const std::int64_t low = (high % parts << 20) + (stretch & 0xfffff) * among;
    return (high / parts << 20) + low / parts;
  }
};

/// A pick of the training rows, which are a pick of the call's, as one rank sees it.
struct PickFormula {
  Spacing inner{};
  Spacing outer{};
  std::int64_t first = 0;      ///< The rank's first picked row, among all that are picked.
  std::int64_t first_row = 0;  ///< Its first row, among those of all ranks.

  TILEMEANS_HOST_DEVICE std::int64_t operator()(std::int64_t index) const {
    return outer(inner(first + index)) - first_row;
  }
};

/// Each row waits an exponential time at the rate of its mass, and the first to finish are drawn:
/// that is sampling in proportion to mass without replacement, and needs no running sum.
TILEMEANS_HOST_DEVICE inline double waiting_time(double uniform, double mass) {
  return lesser(exponential_from_uniform(uniform) / mass, DBL_MAX);
}

/// The mass that a row was drawn with.
TILEMEANS_HOST_DEVICE inline double mass_of(Ranked drawn, RandomStream random) {
  return exponential_from_uniform(random.uniform(drawn.index)) / drawn.key;
}

/// How rows are ranked: by chance, or with the farthest first.
struct RowRanking {
  bool by_chance = true;
  RandomStream random{};

  /// Infinite for a row that takes no part. Keys above `limit` may be reported as infinite too.
  TILEMEANS_HOST_DEVICE double key(std::int64_t row, double distance, double weight,
                                   double limit = HUGE_VAL) const {
    if (!by_chance) return weight > 0 && distance > 0 ? -distance : HUGE_VAL;
    const double mass = distance * weight;
    const double uniform = random.uniform(row);
    // The exponential is at least the uniform, so most rows need no logarithm.
    return mass > 0 && uniform <= 2 * limit * mass ? waiting_time(uniform, mass) : HUGE_VAL;
  }
};

/// The rows on which seeding weighs its candidates. A row serves with probability mass * `rate`,
/// and then stands for all those like it that do not.
struct Jury {
  RandomStream random{};  ///< That of the draw, so every candidate serves.
  double rate = HUGE_VAL;
  double largest_mass = 1;  ///< That a juror stands for; more counts as this much.
  double units = 1;         ///< Of gain, for that mass.

  bool is_everyone() const { return rate == HUGE_VAL; }

  TILEMEANS_HOST_DEVICE bool includes(std::int64_t row, double distance, double weight) const {
    const double mass = distance * weight;
    return mass > 0 && (mass * rate >= 1 || random.uniform(row) <= mass * rate);
  }

  /// The gain for each unit by which a juror's distance falls.
  TILEMEANS_HOST_DEVICE double say(double distance, double weight) const {
    const double mass = distance * weight;
    const bool for_itself = mass > 0 && mass * rate >= 1 && mass <= largest_mass;
    return lesser(
        for_itself ? weight / largest_mass * units : in_units(greater(mass, 1 / rate)) / distance,
        0x1p1000);
  }

  /// A candidate is sure to serve, so it stands for itself alone: this much of its gain is not due.
  TILEMEANS_HOST_DEVICE double own_excess(double mass) const {
    return in_units(greater(mass, 1 / rate)) - in_units(mass);
  }

  TILEMEANS_HOST_DEVICE double in_units(double mass) const {
    return lesser(mass / largest_mass, 1.0) * units;
  }
};

/// What a juror gains if a seed at squared distance `candidate` joins seeds at `current`. Integers
/// add up the same in any order.
TILEMEANS_HOST_DEVICE inline Limb seeding_gain(double current, double candidate, double say) {
  return candidate < current ? static_cast<Limb>((current - candidate) * say) : 0;
}

/// A squared deviation as a share of the column's squared range, so that none overflows. The
/// largest is at least 1/4, so shares under 2^-100 cannot matter and count as 0.
TILEMEANS_HOST_DEVICE inline double deviation_share(double value, double mean, double range) {
  const double share = range > 0 ? square((value - mean) / range) : 0;
  return share >= 0x1p-100 ? share : 0;
}

/// One of the two halves of a row's hash. `weight` is null if the rows have none.
template <class Row>
TILEMEANS_HOST_DEVICE std::uint64_t row_digest(int half, std::int64_t row, const Row* values,
                                               std::int64_t features, const double* weight) {
  constexpr std::int64_t per_word = 8 / sizeof(Row);
  std::uint64_t hash = RandomStream(half).bits(row);
  for (std::int64_t f = 0; f < features; f += per_word) {
    const Row pair[2]{values[f], per_word == 2 && f + 1 < features ? values[f + 1] : Row{0}};
    std::uint64_t word = 0;
    memcpy(&word, pair, sizeof word);
    hash = mix(hash ^ word);
  }
  return weight != nullptr ? mix(hash ^ bits_of(*weight)) : hash;
}

}  // namespace tilemeans::detail
