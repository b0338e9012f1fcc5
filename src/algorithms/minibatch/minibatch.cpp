// A centroid is the mean of the rows that it remembers. It forgets old ones, which were assigned
// when the centroids were worse. In the first pass, and in a stream, new rows push old ones out. A
// later pass fades the memory once and then counts all rows alike, because a centroid ends best at
// the plain mean of its rows.

#include "src/algorithms/minibatch/minibatch.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/cpu/row_kernels.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

/// Makes a batch count in proportion to how late it came.
constexpr double first_pass_displacement = 0.5;

/// Later passes keep more, so that the centroids settle.
double share_kept_for(int pass) { return std::clamp(pass / 32.0, 0.125, 0.5); }

/// A cluster is starved below this share of the mean weight,
constexpr double starving_share = 0.2;
/// once that is this many rows: before, some go without by chance.
constexpr double rows_to_judge = 4;
/// What splitting a cluster is expected to take off its inertia.
constexpr double split_gain = 0.1;
/// A revived centroid starts this far along from its donor to the donor's latest rows.
constexpr double split_step = 1.0 / 32;

/// Runs of rows are read faster than single ones, but a batch needs many runs to be a fair sample.
std::int64_t run_length(const Recipe& recipe) {
  const std::int64_t batch = recipe.training_rows / recipe.batches;
  return std::clamp<std::int64_t>(batch / std::max<std::int64_t>(16 * recipe.k, 1024), 1, 256);
}

}  // namespace

void MiniBatch::take_next_batch(RunState& run, Iteration& pass) {
  const Recipe& recipe = fit_.recipe;
  fit_.stage.use(dealt_batch(recipe.training_rows, recipe.batches, run.batches, run_length(recipe),
                             random_.child(run.iterations)),
                 {.k = recipe.k, .one_pass = true});
  const double worth = 1 / static_cast<double>(recipe.batches);
  const double done = run.iterations + static_cast<double>(run.batches) * worth;
  Forgetting forgetting;
  if (run.iterations == 0) {
    forgetting.displaced = first_pass_displacement;
  } else if (run.batches == 0) {
    forgetting.kept = share_kept_for(run.iterations);
  }
  run.explained += update(forgetting, done, worth, pass);
  ++run.batches;
}

void MiniBatch::end_pass(RunState& run, Iteration& pass) const {
  pass.inertia = std::max(0.0, fit_.spread.total.scatter - run.explained);
  const double tol = fit_.options.tol;
  run.converged = tol > 0 && run.iterations > 0 &&
                  run.explained - run.last_explained <= 100 * tol * pass.inertia;
  run.last_explained = std::exchange(run.explained, 0);
  run.batches = 0;
}

Iteration MiniBatch::take_stream_batch() {
  fit_.stage.use_for_training();
  fit_.ladder.forget_centroids();
  Iteration pass;
  const double explained = update({.displaced = first_pass_displacement}, 0, 1, pass);
  pass.inertia = std::max(0.0, fit_.spread.total.scatter - explained);
  return pass;
}

/// Returns the batch's scatter about the data's mean, less its inertia.
double MiniBatch::update(Forgetting forgetting, double done, double worth, Iteration& pass) {
  const NvtxRange range("tilemeans mini-batch");
  const std::int64_t k = centroids_.count;
  ClusterTotals totals(at_.sums, k);
  const AssignmentCounts counts =
      totals.assign(fit_.call, fit_.ladder, centroids_, done, fit_.options.max_iter, worth);
  for_each_cluster(fit_.call.pool, centroids_,
                   [&](std::int64_t cluster) { move(totals, cluster, forgetting); });
  revive_starved(totals);

  const double pairs = static_cast<double>(fit_.ladder.rows().total()) * static_cast<double>(k);
  pass.rows_changed += fit_.ladder.rows().total();
  pass.skipped_share += worth * std::max(0.0, 1 - counts.pairs_scored / pairs);
  pass.shift += std::accumulate(at_.shifts, at_.shifts + k, 0.0);
  pass.empty_clusters = std::ranges::count(moving_.weights, 0);
  return std::accumulate(at_.explained, at_.explained + k, 0.0);
}

void MiniBatch::move(const ClusterTotals& totals, std::int64_t cluster, Forgetting forgetting) {
  at_.shifts[cluster] = at_.explained[cluster] = at_.gains[cluster] = 0;
  double& weight = moving_.weights[cluster];
  weight *= forgetting.kept;
  if (totals.is_empty(cluster)) return;
  const double mass = totals.mass(cluster);
  weight = std::min(std::max(0.0, weight - forgetting.displaced * mass) + mass,
                    std::numeric_limits<double>::max());
  const double rate = mass / weight;

  double* const centroid = moving_[cluster];
  const LimbView total = totals.weight(cluster);
  const auto mean = [&](std::int64_t f) {
    return rounded_quotient(totals.sum(cluster, f), total, space_.type);
  };
  // A mean of unit rows lies inside the sphere, and the centroid stands for such a mean.
  double length = 0;
  for (std::int64_t f = 0; space_.spherical && f < space_.features; ++f)
    length += centroid[f] * mean(f);
  if (!(length > 0)) length = 1;

  const std::span<const double> centre = fit_.spread.total.mean;
  double latest_mean = 0;
  double shift = 0;
  double explained = 0;
  double offset = 0;
  space_.move(
      centroid,
      [&](std::int64_t f) {
        latest_mean = mean(f);
        return rate == 1 ? latest_mean
                         : length * centroid[f] + rate * (latest_mean - length * centroid[f]);
      },
      [&](std::int64_t f, double before, double after) {
        shift += square(after - before);
        offset += square(latest_mean - before);
        if (!centre.empty()) explained += square(latest_mean - centre[f]);
      });
  at_.shifts[cluster] = shift;
  at_.explained[cluster] = mass * (explained - offset);
  at_.gains[cluster] = mass * offset;
}

/// What the inertia would rise by, at most, if the cluster's rows went to a near centroid.
double MiniBatch::removal_cost(std::int64_t cluster) const {
  if (moving_.weights[cluster] == 0) return 0;
  const auto distance = row_kernels(DataType::float64).distance;
  const std::int64_t tried = std::min<std::int64_t>(centroids_.count, 256);
  double nearest = HUGE_VAL;
  for (std::int64_t i = 0; i < tried; ++i) {
    if (const std::int64_t other = i * centroids_.count / tried; other != cluster) {
      nearest =
          std::min(nearest, distance(centroids_[cluster], centroids_[other], space_.features));
    }
  }
  return moving_.weights[cluster] * nearest;
}

// A starved centroid goes to share the rows of a cluster that has much inertia. How far a batch's
// mean lies from a centroid tells the variance of its rows, at no cost.
void MiniBatch::revive_starved(const ClusterTotals& totals) {
  const std::int64_t k = centroids_.count;
  const std::span<double> weights = moving_.weights;
  double usual = 0;
  double batch = 0;
  for (std::int64_t c = 0; c < k; ++c) {
    usual += weights[c] / static_cast<double>(k);
    batch += totals.mass(c);
  }
  const double row_weight = batch / static_cast<double>(fit_.ladder.rows().total());
  if (!(usual >= rows_to_judge * row_weight)) return;
  const double starving = usual * starving_share;
  if (std::ranges::min(weights) >= starving) return;

  std::int64_t donors = 0;
  for (std::int64_t c = 0; c < k; ++c) {
    const double inertia = weights[c] * at_.gains[c] / row_weight;
    if (weights[c] >= usual && weights[c] > totals.mass(c) && inertia > 0)
      at_.ranking[donors++] = {-inertia, c};
  }
  std::sort(at_.ranking, at_.ranking + donors);

  const KeyedRow* donor = at_.ranking;
  for (std::int64_t c = 0; c < k && donor < at_.ranking + donors; ++c) {
    if (weights[c] >= starving || !(removal_cost(c) < -donor->key * split_gain)) continue;
    const std::int64_t from = donor++->row;
    at_.shifts[c] += canonical_distance(centroids_[c], centroids_[from], space_.features);
    space_.move(moving_[c], [&](std::int64_t f) {
      const double mean = rounded_quotient(totals.sum(from, f), totals.weight(from), space_.type);
      return centroids_[from][f] + (mean - centroids_[from][f]) * split_step;
    });
    weights[c] = weights[from] /= 2;
  }
}

}  // namespace tilemeans::detail
