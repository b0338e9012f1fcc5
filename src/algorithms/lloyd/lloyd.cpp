#include "src/algorithms/lloyd/lloyd.hpp"

#include <algorithm>

#include "src/backend/smallest_keys.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {

Lloyd::Lloyd(const FitContext& fit, MovingCentroids centroids, bool derives_inertia)
    : fit_(fit),
      scratch_(fit.scratch),
      centroids_(centroids),
      totals_(fit, centroids.count),
      derives_inertia_(derives_inertia) {
  fit.ladder.forget_centroids();
}

Iteration Lloyd::iterate(int iterations_done) {
  const NvtxRange range("tilemeans iteration");
  Arrays& arrays = fit_.arrays;
  Scalars* const scalars = scratch_.scalars;
  const std::int64_t k = centroids_.count;

  arrays.clear(scalars);
  totals_.assign(centroids_.view(), iterations_done, 1);
  arrays.run(FindEmpty{totals_.sums(), scratch_.ranking, &scalars->empty_clusters});
  const Scalars assigned = read_scalars(fit_);
  const auto empty_clusters = static_cast<std::int64_t>(assigned.empty_clusters);
  const std::span<const Ranked> targets = farthest_rows(empty_clusters);

  fit_.ladder.begin_change();
  arrays.run(MoveToMeans{fit_.space, totals_.sums(), centroids_,
                         derives_inertia_ ? scratch_.data_mean : nullptr, scratch_.terms});
  relocate(targets);
  add_up(arrays, scratch_.terms, k, scratch_.partial_terms, &scalars->moved);
  const MoveTerms moved = arrays.read(&scalars->moved);
  fit_.ladder.end_change();

  gain_ = moved.gain;
  return {.inertia =
              derives_inertia_ ? std::max(0.0, fit_.spread.scatter - moved.explained + gain_) : 0,
          .shift = moved.shift,
          .rows_changed = static_cast<std::int64_t>(assigned.counts.rows_changed),
          .empty_clusters = empty_clusters,
          .skipped_share = skipped_share(assigned.counts, fit_.ladder.rows().total(), k)};
}

std::span<const Ranked> Lloyd::farthest_rows(std::int64_t count) const {
  if (count == 0) return {};
  const std::span farthest(scratch_.ranked_rows, count);
  fit_.ladder.step([&](Passes& passes) { passes.find_farthest_rows(centroids_.view(), farthest); });
  merge_rankings(fit_.call.team, farthest);
  return farthest;
}

/// Empty clusters, in index order, move onto the rows that were farthest from their centroids.
void Lloyd::relocate(std::span<const Ranked> targets) const {
  if (targets.empty()) return;
  fit_.arrays.sort(std::span(scratch_.ranking, centroids_.count));
  gather_in_pieces(fit_, targets, [&](std::int64_t first, Centroids rows) {
    fit_.arrays.run(MoveOntoRows{scratch_.ranking + first, targets.data() + first, rows, centroids_,
                                 scratch_.terms});
  });
}

}  // namespace tilemeans::detail
