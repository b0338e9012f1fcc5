#pragma once

// The steps of a round of seeding. See steps.hpp for what a step is.

#include <cstdint>

#include "kernels/common/row_formulas.hpp"

namespace tilemeans::detail {

/// Counts the rows that a draw found. They come before the entries that only fill it.
struct CountDrawn {
  const Ranked* drawn;
  std::int64_t count;
  std::int64_t* found;

  std::int64_t items() const { return count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t item) const {
    if (drawn[item].index < 0) {
      if (item == 0) *found = 0;
    } else if (item + 1 == count || drawn[item + 1].index < 0) {
      *found = item + 1;
    }
  }
};

/// Sets up a jury of about `size` rows. How long the draw took tells the rows' total mass.
struct SeatJury {
  const Ranked* drawn;
  std::int64_t count;
  RandomStream random;
  std::int64_t size;
  std::int64_t rows;
  Jury* jury;

  static std::int64_t items() { return 1; }
  std::int64_t width() const { return count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t /*item*/) const {
    const double rate = size >= rows ? HUGE_VAL
                                     : drawn[count - 1].key * static_cast<double>(size) /
                                           static_cast<double>(count);
    double largest = 1 / rate;
    Lanes::each(count, [&](auto i) {
      if (drawn[i].index < 0) return;
      largest = greater(largest, mass_of(drawn[i], random));
    });
    // A row of far more mass than all that were drawn is as good as impossible.
    largest = lesser(64 * Lanes::maximum(largest), DBL_MAX);
    if (Lanes::leads())
      *jury = {random, rate, greater(largest, DBL_MIN), 0x1p62 / static_cast<double>(rows)};
  }
};

/// Keys the candidates so that sorting puts the greatest gain first.
struct KeyByGain {
  const Ranked* drawn;
  const Limb* gains;
  const Jury* jury;
  std::int64_t count;
  Ranked* ranking;

  std::int64_t items() const { return count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t candidate) const {
    const Ranked row = drawn[candidate];
    const double key = row.index < 0 ? HUGE_VAL
                                     : jury->own_excess(mass_of(row, jury->random)) -
                                           static_cast<double>(gains[candidate]);
    ranking[candidate] = {key, candidate, row.distance};
  }
};

/// Turns the first entries of a ranking of candidates into those that they were drawn with.
struct KeepFinalists {
  const Ranked* drawn;
  std::int64_t count;
  Ranked* ranking;

  std::int64_t items() const { return count; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t place) const {
    ranking[place] = drawn[ranking[place].index];
  }
};

template <class Lanes>
TILEMEANS_HOST_DEVICE std::int64_t count_clear(const std::uint8_t* is_clear, std::int64_t places) {
  typename Lanes::Sum clear;
  Lanes::each(places, [&](auto place) { clear.add(place, is_clear[place]); });
  return static_cast<std::int64_t>(clear.total());
}

/// Passes over each candidate that lies nearer to a better one than to the seeds, since the two
/// would share their rows. It judges the places from `first` to `end`, and passes over them all if
/// those before hold `wanted` that are clear.
struct FindOverlaps {
  const Ranked* ranking;
  std::int64_t first;
  std::int64_t end;
  std::int64_t wanted;
  Centroids candidates;
  std::uint8_t* is_clear;

  std::int64_t items() const { return end - first; }
  std::int64_t width() const { return end * candidates.features / 16; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t item) const {
    const std::int64_t place = first + item;
    const Ranked own = ranking[place];
    bool clear = count_clear<Lanes>(is_clear, first) < wanted && own.key < HUGE_VAL;
    for (std::int64_t better = 0; better < place && clear; ++better) {
      clear = Lanes::distance(candidates[own.index], candidates[ranking[better].index],
                              candidates.features) >= own.distance;
    }
    if (Lanes::leads()) is_clear[place] = clear ? 1 : 0;
  }
};

/// Makes seeds of the best `wanted` candidates that are clear.
struct AppendSeeds {
  const Ranked* ranking;
  const std::uint8_t* is_clear;
  std::int64_t count;
  std::int64_t wanted;
  Centroids candidates;
  double* out;
  std::int64_t* added;

  std::int64_t items() const { return count; }
  std::int64_t width() const { return count + candidates.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t place) const {
    const std::int64_t before = count_clear<Lanes>(is_clear, place);
    if (place + 1 == count && Lanes::leads()) *added = lesser(before + is_clear[place], wanted);
    if (is_clear[place] == 0 || before >= wanted) return;
    const double* const row = candidates[ranking[place].index];
    Lanes::each(candidates.features,
                [&](auto f) { out[before * candidates.features + f] = row[f]; });
  }
};

/// Fills `out` with copies of one centroid.
struct RepeatSeed {
  const double* seed;
  MovingCentroids out;

  std::int64_t items() const { return out.count; }
  std::int64_t width() const { return out.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t item) const {
    Lanes::each(out.features, [&](auto f) { out[item][f] = seed[f]; });
  }
};

}  // namespace tilemeans::detail
