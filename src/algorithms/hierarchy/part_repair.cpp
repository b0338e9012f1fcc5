#include "src/algorithms/hierarchy/part_repair.hpp"

#include <algorithm>
#include <cmath>

#include "src/algorithms/labelling.hpp"

namespace tilemeans::detail {
namespace {

/// As shares of the mean weight.
constexpr double light_share = 0.25;
constexpr double heavy_share = 1.5;

/// Of the median squared distance from a centroid to its nearest row.
constexpr double far_multiple = 1.05;

}  // namespace

bool even_out(const FitContext& fit, MovingCentroids centroids, Lloyd& lloyd) {
  const Space space(fit.call.rows);
  const std::span ranking(fit.buffers.update.ranking, centroids.weights.size());
  double usual = 0;
  for (std::int64_t c = 0; c < std::ssize(ranking); ++c) {
    usual += centroids.weights[c] / static_cast<double>(ranking.size());
    ranking[c] = {centroids.weights[c], c};
  }
  std::sort(ranking.begin(), ranking.end());

  auto light = ranking.begin();
  for (auto heavy = ranking.rbegin();
       light->key < usual * light_share && heavy->key > usual * heavy_share; ++light, ++heavy) {
    double* const moved = centroids[light->row];
    const double* const split = centroids[heavy->row];
    // Right beside the heavy one, so that the border between them halves its rows.
    space.move(moved, [&](std::int64_t f) { return split[f] + (moved[f] - split[f]) / 256; });
    lloyd.note_moved(light->row);
  }
  return light != ranking.begin();
}

void anchor_far_centroids(const FitContext& fit, MovingCentroids centroids) {
  const UpdateBuffers& at = fit.buffers.update;
  const Rows& rows = fit.ladder.rows();
  const std::size_t k = centroids.weights.size();
  const std::span nearest(at.ranking, k);
  fit.ladder.step([&](Backend& backend) {
    std::ranges::fill(nearest, KeyedRow{HUGE_VAL, 0});
    backend.label(centroids.view(), true, [&](std::int64_t first, auto labels, auto distances) {
      for_each_weight(rows, first, std::ssize(labels), [&](std::int64_t row, double weight) {
        KeyedRow& best = nearest[labels[row - first]];
        if (weight > 0) best = std::min(best, {distances[row - first], rows.first() + row});
      });
    });
  });

  Team& team = fit.call.team;
  const std::span least(at.shifts, k);
  std::ranges::transform(nearest, least.begin(), &KeyedRow::key);
  team.take_minimums(least);
  const std::span telling(at.gains, std::copy_if(least.begin(), least.end(), at.gains,
                                                 [](double d) { return d > 0 && d < HUGE_VAL; }));
  if (telling.empty()) return;
  const auto median = telling.begin() + std::ssize(telling) / 2;
  std::ranges::nth_element(telling, median);
  const double far = far_multiple * *median;

  for (std::int64_t c = 0; c < std::ssize(nearest); ++c) {
    if (least[c] <= far || least[c] == HUGE_VAL) continue;
    const std::int64_t own = nearest[c].key == least[c] ? nearest[c].row : rows.total();
    const KeyedRow anchor{least[c], -team.maximum(-own)};
    fetch_rows(fit.call, rows, {&anchor, 1}, at.row_scratch, at.row);
    const double left = std::sqrt(far / least[c]);
    double* const centroid = centroids[c];
    Space(fit.call.rows).move(centroid, [&](std::int64_t f) {
      return at.row[f] + left * (centroid[f] - at.row[f]);
    });
  }
}

}  // namespace tilemeans::detail
