#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/fit.hpp>

#include "src/algorithms/fit_context.hpp"

namespace tilemeans::detail {

/// The most candidates that one round weighs; 0 for a method that weighs none.
std::int64_t seeding_candidates(Init init, std::int64_t k, std::int64_t rows);

struct SeedingMethod {
  Init init = Init::automatic;
  /// The candidates for a whole round, as far as the job has room, which all rows then weigh. With
  /// 0 there are a few for each seed.
  std::int64_t candidates = 0;
  std::int64_t smallest_jury = 4096;
};

/// Chooses seeds among the selected rows. They depend on those, the method and `random` alone.
class Seeder {
 public:
  Seeder(const FitContext& fit, MovingCentroids seeds, SeedingMethod method, RandomStream random);

  /// Appends at least one seed to the first `run.seeds`. If it throws, `run` is unchanged.
  void run_round(RunState& run) const;

 private:
  std::span<const Ranked> draw(std::int64_t count, Centroids seeds, RandomStream random) const;
  std::int64_t add_drawn_rows(std::int64_t count, RandomStream random) const;
  std::int64_t add_best_candidates(Centroids seeds, RandomStream random) const;
  Centroids rank_by_gain(std::span<const Ranked> drawn, Centroids seeds, const Jury* jury) const;

  const FitContext& fit_;
  const ScratchArrays& scratch_;
  MovingCentroids seeds_;
  SeedingMethod method_;
  RandomStream random_;
};

}  // namespace tilemeans::detail
