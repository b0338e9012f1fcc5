#include "src/algorithms/lloyd/empty_clusters.hpp"

#include <algorithm>

#include "src/algorithms/labelling.hpp"
#include "src/backend/smallest_keys.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

/// A sample with this many rows to a cluster seldom misses one of a tenth of the usual size.
constexpr std::int64_t witnesses_per_cluster = 64;

/// Counting rows is quicker than summing them, and tells as much if they have no weights.
bool selected_fill_all(const FitContext& fit, Centroids centroids) {
  if (fit.call.team.any(fit.call.rows.weighted()))
    return assign_and_find_empty(fit, {fit, centroids.count}, centroids, 0).empty_clusters == 0;
  const std::span sizes(fit.tables.sizes, centroids.count);
  Labelling{.sizes = sizes}.run(fit.call, fit.ladder, centroids);
  return std::ranges::count(sizes, 0) == 0;
}

bool sample_fills_all(const FitContext& fit, Centroids centroids) {
  const Rows& rows = fit.selector.training_rows();
  const std::int64_t count = witnesses_per_cluster * centroids.count;
  if (4 * count > rows.total()) return false;
  fit.selector.select(evenly_sampled(rows, count, RandomStream(0)),
                      {.k = centroids.count, .batch_rows = count});
  return selected_fill_all(fit, centroids);
}

/// A centroid on a row keeps it, so each round fills at least one cluster for good.
std::int64_t fill_from_selected(const FitContext& fit, MovingCentroids centroids, FitState& state) {
  const ClusterTotals totals(fit, centroids.count);
  for (;;) {
    const auto empty = static_cast<std::int64_t>(
        assign_and_find_empty(fit, totals, centroids.view(), 0).empty_clusters);
    const std::span<const Ranked> targets = farthest_rows(fit, centroids.view(), empty);
    if (empty == 0 || fit.arrays.read(targets.data()).index < 0) return empty;
    fit.ladder.begin_change();
    move_empty_onto(fit, centroids, targets);
    fit.ladder.end_change();
    ++state.all_iterations;  // By this the snapshot knows of the change.
  }
}

}  // namespace

Scalars assign_and_find_empty(const FitContext& fit, const ClusterTotals& totals,
                              Centroids centroids, int iterations_done) {
  Scalars* const scalars = fit.scratch.scalars;
  fit.arrays.clear(scalars);
  totals.assign(centroids, iterations_done, 1);
  fit.arrays.run(FindEmpty{totals.sums(), fit.scratch.ranking, &scalars->empty_clusters});
  return read_scalars(fit);
}

std::span<const Ranked> farthest_rows(const FitContext& fit, Centroids centroids,
                                      std::int64_t count) {
  if (count == 0) return {};
  const std::span farthest(fit.scratch.ranked_rows, count);
  fit.ladder.step([&](Passes& passes) { passes.find_farthest_rows(centroids, farthest); });
  merge_rankings(fit.call.team, farthest);
  return farthest;
}

void move_empty_onto(const FitContext& fit, MovingCentroids centroids,
                     std::span<const Ranked> targets) {
  if (targets.empty()) return;
  const ScratchArrays& scratch = fit.scratch;
  fit.arrays.sort(std::span(scratch.ranking, centroids.count));
  gather_in_pieces(fit, targets, [&](std::int64_t first, Centroids rows) {
    fit.arrays.run(MoveOntoRows{scratch.ranking + first, targets.data() + first, rows, centroids,
                                scratch.terms});
  });
}

std::int64_t fill_empty_clusters(const FitContext& fit, MovingCentroids centroids,
                                 FitState& state) {
  const NvtxRange range("tilemeans filling");
  const Call::HeldProgress progress(fit.call, Phase::labelling, 0,
                                    static_cast<double>(fit.call.rows.count()));
  if (fit.schedule.ends_with_lloyd()) {
    fit.selector.select_for_training();  // Its bounds make another pass cheap.
  } else {
    if (sample_fills_all(fit, centroids.view())) return 0;
    fit.selector.select_training_rows({.k = centroids.count, .settles_at_once = true});
    if (selected_fill_all(fit, centroids.view())) return 0;
  }
  const std::int64_t empty = fill_from_selected(fit, centroids, state);
  if (empty == 0 || !fit.schedule.sampled) return empty;
  fit.selector.select_all();
  return fill_from_selected(fit, centroids, state);
}

}  // namespace tilemeans::detail
