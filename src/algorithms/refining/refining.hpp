#pragma once

#include <cstdint>

#include "src/algorithms/seeding/seeding.hpp"
#include "src/algorithms/stage.hpp"

namespace tilemeans::detail {

struct RefiningBuffers {
  RefiningBuffers(Arena& arena, std::int64_t k);

  enum class Fate : std::uint8_t { stays, absorbs, leaves };

  std::int32_t* neighbours;
  double* distances;  ///< To those.
  KeyedRow* by_cost;
  Fate* fates;
};

/// Sets up the trials that refine a fit's best model. A trial takes away the centroids that are
/// missed least, seeds as many where that gains most, and iterates; the fit keeps it if it is
/// better.
class Refiner {
 public:
  Refiner(Call& call, Ladder& ladder, Stage& stage, const RefiningBuffers& buffers,
          const Recipe& recipe)
      : call_(call), ladder_(ladder), stage_(stage), at_(buffers), recipe_(recipe) {}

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
  void nudge(FitState& state, RandomStream random) const;
  void rank_by_cost(Centroids centroids, std::span<const double> weights);
  void find_neighbours(Centroids all, std::int64_t first, std::int64_t count);
  void find_across(Centroids all, std::int64_t first, std::int64_t count, std::int64_t first_other,
                   std::int64_t others);
  void note(std::int64_t centroid, std::int64_t other, double distance) const;

  Call& call_;
  Ladder& ladder_;
  Stage& stage_;
  const RefiningBuffers& at_;
  const Recipe& recipe_;
  int ranked_restart_ = -1;
};

}  // namespace tilemeans::detail
