#include "src/algorithms/hierarchy/part_repair.hpp"

#include <algorithm>
#include <cmath>

#include "src/algorithms/shared_steps.hpp"

namespace tilemeans::detail {
namespace {

/// As shares of the mean weight.
constexpr double light_share = 0.25;
constexpr double heavy_share = 1.5;

/// Of the median squared distance from a centroid to its nearest row.
constexpr double far_multiple = 1.05;

/// Each centroid's nearest row on any rank, keyed by its distance.
std::span<Ranked> nearest_rows(const FitContext& fit, Centroids centroids) {
  const Rows& rows = fit.ladder.rows();
  const std::span nearest(fit.tables.nearest, centroids.count);
  const NearestSink note = [&](std::int64_t first, auto labels, auto distances) {
    for_each_weight(rows, first, std::ssize(labels), [&](std::int64_t row, double weight) {
      Ranked& best = nearest[labels[row - first]];
      if (weight > 0) best = std::min(best, {distances[row - first], rows.first() + row});
    });
  };
  fit.ladder.step([&](Passes& passes) {
    std::ranges::fill(nearest, Ranked::nobody());
    passes.label(centroids, {.sink = note, .sink_takes_distances = true});
  });

  const std::span least(fit.tables.numbers, centroids.count);
  std::ranges::transform(nearest, least.begin(), &Ranked::key);
  fit.call.team.take_minimums(least);
  for (std::size_t c = 0; c < least.size(); ++c) {
    const double row =
        nearest[c].key == least[c] ? static_cast<double>(nearest[c].index) : HUGE_VAL;
    nearest[c].key = std::exchange(least[c], row);
  }
  fit.call.team.take_minimums(least);
  for (std::size_t c = 0; c < least.size(); ++c)
    nearest[c].index = static_cast<std::int64_t>(least[c]);
  return nearest;
}

}  // namespace

bool even_out(const FitContext& fit, MovingCentroids centroids) {
  const std::span weights(fit.tables.numbers, centroids.count);
  const std::span ranking(fit.tables.ranking, centroids.count);
  fit.arrays.read(weights, centroids.weights);
  double usual = 0;
  for (std::int64_t c = 0; c < centroids.count; ++c) {
    usual += weights[c] / static_cast<double>(centroids.count);
    ranking[c] = {weights[c], c};
  }
  std::sort(ranking.begin(), ranking.end());

  Slide* slide = fit.tables.slides;
  auto light = ranking.begin();
  for (auto heavy = ranking.rbegin();
       light->key < usual * light_share && heavy->key > usual * heavy_share; ++light, ++heavy) {
    // Right beside the heavy one, so that the border between them halves its rows.
    const auto moved = static_cast<std::int32_t>(light->index);
    *slide++ = {moved, static_cast<std::int32_t>(heavy->index), moved, 1.0 / 256};
  }
  slide_centroids(fit, {fit.tables.slides, slide}, centroids.values, centroids.values,
                  centroids.values);
  return slide != fit.tables.slides;
}

void anchor_far_centroids(const FitContext& fit, MovingCentroids centroids) {
  const HostTables& tables = fit.tables;
  const std::span<const Ranked> nearest = nearest_rows(fit, centroids.view());
  double* telling = tables.numbers;
  for (const Ranked& row : nearest) {
    if (row.key > 0 && row.key < HUGE_VAL) *telling++ = row.key;
  }
  if (telling == tables.numbers) return;
  double* const median = tables.numbers + (telling - tables.numbers) / 2;
  std::nth_element(tables.numbers, median, telling);
  const double far = far_multiple * *median;

  std::int64_t count = 0;
  for (std::int32_t c = 0; c < centroids.count; ++c) {
    if (nearest[c].key <= far || nearest[c].key == HUGE_VAL) continue;
    const auto in_piece = static_cast<std::int32_t>(count % fit.scratch.gathered_rows);
    tables.slides[count] = {c, in_piece, c, std::sqrt(far / nearest[c].key)};
    tables.ranking[count++] = nearest[c];
  }
  fit.arrays.write(fit.scratch.ranked_rows, tables.ranking, count);
  gather_in_pieces(fit, std::span(fit.scratch.ranked_rows, count),
                   [&](std::int64_t first, Centroids rows) {
                     slide_centroids(fit, std::span(tables.slides + first, rows.count), rows.values,
                                     centroids.values, centroids.values);
                   });
}

}  // namespace tilemeans::detail
