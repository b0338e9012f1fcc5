#include "src/algorithms/hierarchy/hierarchy.hpp"

#include <algorithm>
#include <cmath>

#include "src/algorithms/hierarchy/part_repair.hpp"

namespace tilemeans::detail {
namespace {

/// The coarse level only divides the work, so it need not settle.
constexpr int most_coarse_iterations = 10;
constexpr int most_evening_iterations = 8;

/// Closes the gaps of centroids that have no rows; returns how many are left.
std::int64_t drop_empty(MovingCentroids centroids) {
  const Centroids all = centroids.view();
  std::int64_t kept = 0;
  for (std::int64_t c = 0; c < all.count; ++c) {
    if (centroids.weights[c] == 0) continue;
    if (kept < c) std::copy_n(all[c], all.features, centroids[kept]);
    centroids.weights[kept++] = centroids.weights[c];
  }
  return kept;
}

}  // namespace

void Hierarchy::run_round(FitState& state) {
  RunState& run = state.run;
  const std::int64_t k = fit_.recipe.k;
  const Call::HeldProgress progress(fit_.call, Phase::seeding, static_cast<double>(run.seeds),
                                    static_cast<double>(k));
  if (run.seeding_rounds == 0) return find_coarse(state);
  if (run.seeding_rounds <= fit_.recipe.parts) return split(run.seeding_rounds - 1, state);

  // The parts had too few distinct rows for their shares, so the rest are plain seeds.
  partition_.reset();
  fit_.stage.use_for_training();
  std::ranges::fill(state.weights.subspan(run.seeds), 0);
  Seeder(fit_.call, fit_.ladder, fit_.buffers.seeding, {.k = k}, random_)
      .run_round(state.centroids, run);
}

void Hierarchy::find_coarse(FitState& state) {
  const std::int64_t parts = fit_.recipe.parts;
  fit_.stage.use_for_seeding(parts, random_.child(-1));
  cluster({state.coarse, state.weights.first(parts)},
          std::min(fit_.options.max_iter, most_coarse_iterations), 0, random_.child(0));
  state.run.converged = true;
  ++state.run.seeding_rounds;
}

void Hierarchy::split(std::int64_t part, FitState& state) {
  const std::int64_t features = fit_.call.rows.features();
  if (!partition_) {
    partition_.emplace(fit_.call, fit_.ladder, fit_.stage, fit_.buffers.partition, fit_.recipe,
                       Centroids{state.coarse.data(), fit_.recipe.parts, features});
  }
  RunState& run = state.run;
  if (const std::int64_t count = share_of(*partition_, part, fit_.recipe.k - run.seeds);
      count > 0) {
    const std::int64_t candidates =
        seeding_candidates(fit_.options.init, count, partition_->rows_of(part));
    partition_->use(part, {.k = count, .candidates = candidates});
    const MovingCentroids own{state.centroids.subspan(run.seeds * features, count * features),
                              state.weights.subspan(run.seeds, count)};
    const int max_iter = fit_.options.max_iter;
    const RunState inner = cluster(own, max_iter, std::min(max_iter / 2, most_evening_iterations),
                                   random_.child(part + 1));
    if (inner.iterations > 0) anchor_far_centroids(fit_, own);
    run.seeds += inner.iterations > 0 ? drop_empty(own) : count;
    run.iterations = std::max(run.iterations, inner.iterations);
    run.converged = run.converged && inner.converged;
  }
  ++run.seeding_rounds;
}

// Each part takes its weight's share of the centroids that are left, so rounding never adds up.
std::int64_t Hierarchy::share_of(const Partition& partition, std::int64_t part,
                                 std::int64_t left) const {
  const double own = partition.weight_of(part);
  if (own == 0) return 0;
  double all = 0;  // In units of this part's weight, which cannot overflow to NaN.
  double from_here = 0;
  std::int64_t later_parts = 0;
  for (std::int64_t other = 0; other < fit_.recipe.parts; ++other) {
    const double weight = partition.weight_of(other);
    all += weight / own;
    if (other >= part) from_here += weight / own;
    if (other > part && weight > 0) ++later_parts;
  }
  // What earlier parts could not use is not all heaped on the last ones.
  const double share = std::min(static_cast<double>(left) / from_here,
                                2 * static_cast<double>(fit_.recipe.k) / all + 1);
  return std::clamp<std::int64_t>(std::llround(share), 1,
                                  std::min(partition.rows_of(part), left - later_parts));
}

/// Seeds and iterates on the rows that are on the stage. The first iterations may even out sizes.
RunState Hierarchy::cluster(MovingCentroids centroids, int max_iter, int evening_iterations,
                            RandomStream random) {
  const std::int64_t count = centroids.view().count;
  RunState run;
  Seeder seeder(fit_.call, fit_.ladder, fit_.buffers.seeding, {fit_.options.init, count}, random);
  while (run.seeds < count) seeder.run_round(centroids.values, run);

  std::ranges::fill(centroids.weights, 0);
  const double tolerance =
      fit_.spread.tolerance * static_cast<double>(count) / static_cast<double>(fit_.recipe.k);
  Lloyd lloyd(fit_.call, fit_.ladder, fit_.buffers.update, centroids, {});
  for (bool torn = false; run.iterations < max_iter && !run.converged; ++run.iterations) {
    run.converged = lloyd.iterate(run.iterations, max_iter, torn).shift <= tolerance;
    if (run.iterations < evening_iterations && even_out(fit_, centroids, lloyd))
      run.converged = false;
  }
  return run;
}

}  // namespace tilemeans::detail
