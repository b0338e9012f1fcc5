#include "src/algorithms/hierarchy/hierarchy.hpp"

#include <algorithm>
#include <cmath>

#include "src/algorithms/hierarchy/part_repair.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/algorithms/lloyd/lloyd.hpp"
#include "src/algorithms/seeding/seeding.hpp"

namespace tilemeans::detail {
namespace {

/// The coarse level only divides the work, so it need not settle.
constexpr int most_coarse_iterations = 10;
constexpr int most_evening_iterations = 8;
/// A part has few rows, and the usual jury would be all of them.
constexpr std::int64_t smallest_jury = 256;

}  // namespace

void Hierarchy::run_round(RunState& run) {
  const std::int64_t k = fit_.schedule.k;
  const Call::HeldProgress progress(fit_.call, Phase::seeding, static_cast<double>(run.seeds),
                                    static_cast<double>(k));
  if (run.seeding_rounds == 0) return find_coarse(run);
  if (run.seeding_rounds <= fit_.schedule.parts) return split(run.seeding_rounds - 1, run);

  // The parts had too few distinct rows for their shares, so the rest are plain seeds.
  partition_.reset();
  fit_.selector.select_for_training();
  fit_.arrays.clear(fit_.state.running.weights + run.seeds, k - run.seeds);
  Seeder(fit_, fit_.state.running, {}, random_).run_round(run);
}

void Hierarchy::find_coarse(RunState& run) {
  if (fit_.spread.has_far_rows) {
    fit_.selector.select_training_rows(
        {.k = fit_.schedule.parts, .candidates = fit_.schedule.candidates});
  } else {
    fit_.selector.select_for_seeding(fit_.schedule.parts, random_.child(-1));
  }
  cluster(fit_.state.coarse, std::min(fit_.options.max_iter, most_coarse_iterations), 0,
          random_.child(0));
  run.converged = true;
  ++run.seeding_rounds;
}

void Hierarchy::split(std::int64_t part, RunState& run) {
  if (!partition_) partition_.emplace(fit_);
  if (const std::int64_t count = share_of(*partition_, part, fit_.schedule.k - run.seeds);
      count > 0) {
    const std::int64_t candidates =
        seeding_candidates(fit_.options.init, count, partition_->rows_of(part));
    partition_->select(part,
                       {.k = count, .candidates = std::min(candidates, fit_.schedule.candidates)});
    const MovingCentroids own = fit_.state.running.slice(run.seeds, count);
    const int max_iter = fit_.options.max_iter;
    // Far rows need light clusters, and the cluster of a heavy row cannot be split.
    const bool can_be_even = !fit_.spread.has_far_rows && fit_.spread.heavy_weight == HUGE_VAL;
    const int evening = can_be_even ? std::min(max_iter / 2, most_evening_iterations) : 0;
    const RunState inner = cluster(own, max_iter, evening, random_.child(part + 1));
    if (inner.iterations > 0 && !fit_.spread.has_far_rows) anchor_far_centroids(fit_, own);
    run.seeds += inner.iterations > 0 ? drop_empty(own) : count;
    run.iterations = std::max(run.iterations, inner.iterations);
    run.converged = run.converged && inner.converged;
  }
  ++run.seeding_rounds;
}

/// Fills the gaps of centroids that have no rows with the last ones; returns how many are left.
std::int64_t Hierarchy::drop_empty(MovingCentroids centroids) const {
  const std::span weights(fit_.tables.numbers, centroids.count);
  fit_.arrays.read(weights, centroids.weights);
  Slide* slide = fit_.tables.slides;
  auto kept = static_cast<std::int32_t>(centroids.count);
  for (std::int32_t gap = 0; gap < kept; ++gap) {
    while (gap < kept && weights[gap] == 0) {
      weights[gap] = weights[--kept];
      if (weights[gap] > 0) *slide++ = {.to = gap, .from = kept};
    }
  }
  slide_centroids(fit_, {fit_.tables.slides, slide}, centroids.values, nullptr, centroids.values);
  if (kept < centroids.count) fit_.arrays.write(centroids.weights, weights.data(), kept);
  return kept;
}

// Each part takes its claim's share of the centroids that are left, so rounding never adds up.
std::int64_t Hierarchy::share_of(const Partition& partition, std::int64_t part,
                                 std::int64_t left) const {
  const double own = partition.claim_of(part);
  if (own == 0) return 0;
  double all = 0;  // In units of this part's claim, which cannot overflow to NaN.
  double from_here = 0;
  std::int64_t later_parts = 0;
  for (std::int64_t other = 0; other < fit_.schedule.parts; ++other) {
    const double claim = partition.claim_of(other);
    all += claim / own;
    if (other >= part) from_here += claim / own;
    if (other > part && claim > 0) ++later_parts;
  }
  // What earlier parts could not use is not all heaped on the last ones.
  const double share = std::min(static_cast<double>(left) / from_here,
                                2 * static_cast<double>(fit_.schedule.k) / all + 1);
  return std::clamp<std::int64_t>(std::llround(share), 1,
                                  std::min(partition.rows_of(part), left - later_parts));
}

/// Seeds and iterates on the selected rows. The first iterations may even out sizes.
RunState Hierarchy::cluster(MovingCentroids centroids, int max_iter, int evening_iterations,
                            RandomStream random) {
  RunState run;
  const Seeder seeder(fit_, centroids, {.init = fit_.options.init, .smallest_jury = smallest_jury},
                      random);
  while (run.seeds < centroids.count) seeder.run_round(run);

  fit_.arrays.clear(centroids.weights, centroids.count);
  Lloyd lloyd(fit_, centroids);
  const auto inertia = [&] {
    return Labelling{.inertia = true}.run(fit_.call, fit_.ladder, centroids.view());
  };
  for (; run.iterations < max_iter && !run.converged; ++run.iterations) {
    run.converged = lloyd.has_settled(lloyd.iterate(run.iterations), inertia);
    if (run.iterations < evening_iterations && even_out(fit_, centroids)) {
      lloyd.note_moves();
      run.converged = false;
    }
  }
  return run;
}

}  // namespace tilemeans::detail
