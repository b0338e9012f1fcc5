#pragma once

#include <cstdint>

#include "src/algorithms/seeding/seeding.hpp"

namespace tilemeans::detail {

/// Sets up the trials that refine a fit's best model. A trial takes away the centroids that are
/// missed least, seeds as many where that gains most, and iterates; the fit keeps it if it is
/// better.
class Refiner {
 public:
  explicit Refiner(const FitContext& fit) : fit_(fit), tables_(fit.tables) {}

  /// Leaves the centroids that stay as the first seeds of `state.run`.
  void start_trial(FitState& state, RandomStream random);
  /// How the rest are seeded.
  SeedingMethod seeding(const RefineState& refine) const;

  /// Whether a trial's inertia is falling too slowly to get below `best`.
  static bool is_hopeless(const RunState& run, double inertia, double gain, double best);

  std::int64_t first_moves() const;
  /// `gain` is the share of the inertia that the trial took off.
  static void end_trial(RefineState& refine, double gain);
  bool is_last_trial(const RefineState& refine) const;

 private:
  void merge_neighbours(FitState& state, std::int64_t first_rank, std::int64_t moves) const;
  void nudge(FitState& state, RandomStream random) const;
  void rank_by_cost(const FitState& state);
  void find_far_neighbours(Centroids on_host, std::int64_t first, std::int64_t count);
  void find_across(Centroids on_host, std::int64_t first, std::int64_t count,
                   std::int64_t first_other, std::int64_t others);

  const FitContext& fit_;
  const HostTables& tables_;
  int ranked_restart_ = -1;
};

}  // namespace tilemeans::detail
