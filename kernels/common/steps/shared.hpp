#pragma once

// Steps that several algorithms take. See steps.hpp for what a step is.

#include <cstdint>

#include "kernels/common/clusters.hpp"

namespace tilemeans::detail {

/// What moving one centroid, or all, came to.
struct MoveTerms {
  double shift;
  double explained;  ///< Its rows' scatter about the data's mean, less that about the centroid.
  double gain;       ///< What the move took off the inertia.
};

/// Adds up runs of records of three numbers, in an order that depends on their count alone.
template <class Record>
struct AddUp {
  const Record* records;
  std::int64_t count;
  std::int64_t run_length;
  Record* totals;

  std::int64_t items() const { return ceil_div(count, run_length); }
  std::int64_t width() const { return run_length; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t item) const {
    typename Lanes::Sum firsts;
    typename Lanes::Sum seconds;
    typename Lanes::Sum thirds;
    Lanes::each(lesser(run_length, count - item * run_length), [&](auto i) {
      const auto [first, second, third] = records[item * run_length + i];
      firsts.add(i, first);
      seconds.add(i, second);
      thirds.add(i, third);
    });
    const Record total{firsts.total(), seconds.total(), thirds.total()};
    if (Lanes::leads()) totals[item] = total;
  }
};

/// A centroid that is put on the line between two others.
struct Slide {
  std::int32_t to;
  std::int32_t from;
  std::int32_t toward = -1;  ///< If negative, it is a copy of `from`.
  double share = 0;          ///< Of the way.
};

/// No slide may write a centroid that another one reads.
struct SlideCentroids {
  Space space;
  const Slide* slides;
  std::int64_t count;
  const double* starts;
  const double* ends;
  double* out;

  std::int64_t items() const { return count; }
  std::int64_t width() const { return space.features; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t item) const {
    const Slide slide = slides[item];
    const double* const start = starts + slide.from * space.features;
    double* const centroid = out + slide.to * space.features;
    if (slide.toward < 0) {
      Lanes::each(space.features, [&](auto f) { centroid[f] = start[f]; });
      return;
    }
    const double* const end = ends + slide.toward * space.features;
    const auto target = [&](std::int64_t f) {
      return start[f] + slide.share * (end[f] - start[f]);
    };
    // Where the line passes through the sphere's centre, the centroid stays at the line's start.
    if (centroid != end) Lanes::each(space.features, [&](auto f) { centroid[f] = start[f]; });
    space.move_to<Lanes>(centroid, target);
  }
};

/// Finds each centroid's nearest other one, among those of its own run.
struct FindNeighbours {
  Centroids centroids;
  std::int64_t run_length;
  Ranked* neighbours;  ///< The key is the canonical distance.

  std::int64_t items() const { return centroids.count; }
  std::int64_t width() const { return run_length * centroids.features / 8; }

  template <class Lanes>
  TILEMEANS_HOST_DEVICE void run(std::int64_t own) const {
    const std::int64_t first = own - own % run_length;
    Ranked nearest{HUGE_VAL, 0};
    for (std::int64_t other = first; other < lesser(first + run_length, centroids.count); ++other) {
      if (other == own) continue;
      const double distance = Lanes::distance(centroids[own], centroids[other], centroids.features);
      if (distance < nearest.key) nearest = {distance, other};
    }
    if (Lanes::leads()) neighbours[own] = nearest;
  }
};

}  // namespace tilemeans::detail
