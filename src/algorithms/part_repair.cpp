#include "src/algorithms/part_repair.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/algorithms/labelling.hpp"

namespace tilemeans::detail {
namespace {

/// As shares of the mean weight.
constexpr double light_share = 0.25;
constexpr double heavy_share = 1.5;

/// As a multiple of the part's mean squared distance.
constexpr double far_multiple = 1.5;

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
  const double total_weight =
      std::accumulate(centroids.weights.begin(), centroids.weights.end(), 0.0);
  ExactSum all;
  fit.ladder.step([&](Backend& backend) {
    all = {};
    std::ranges::fill(nearest, KeyedRow{HUGE_VAL, 0});
    backend.label(centroids.view(), true, [&](std::int64_t first, auto labels, auto distances) {
      for_each_weight(rows, first, std::ssize(labels), [&](std::int64_t row, double weight) {
        if (weight == 0) return;
        const double distance = distances[row - first];
        KeyedRow& best = nearest[labels[row - first]];
        best = std::min(best, {distance, rows.first() + row});
        all.add(distance * (weight / total_weight));
      });
    });
  });

  Team& team = fit.call.team;
  all.merge(team);
  const double far = far_multiple * all.value();
  const std::span least(at.shifts, k);
  std::ranges::transform(nearest, least.begin(), &KeyedRow::key);
  team.take_minimums(least);
  for (std::int64_t c = 0; c < std::ssize(nearest); ++c) {
    if (least[c] <= far || least[c] == HUGE_VAL) continue;
    const std::int64_t own = nearest[c].key == least[c] ? nearest[c].row : rows.total();
    const KeyedRow row{least[c], -team.maximum(-own)};
    fetch_rows(fit.call, rows, {&row, 1}, at.row_scratch, centroids[c]);
  }
}

}  // namespace tilemeans::detail
