// docs/algorithms.md gives the rule, and kernels/common/steps/minibatch.hpp its steps.

#include "src/algorithms/minibatch/minibatch.hpp"

#include <algorithm>
#include <cmath>

#include "src/algorithms/lloyd/empty_clusters.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

/// A seed is a row of its cluster, and is worth this much of one.
constexpr double seed_weight = 0.5;
/// In a stream, a batch counts in proportion to how late it came.
constexpr double stream_displacement = 0.5;

/// Large clusters can afford to forget more. Later passes keep more, so that the centroids settle.
double share_kept(std::int64_t rows, const FitSchedule& schedule, int pass) {
  const double cluster_rows = static_cast<double>(rows) / static_cast<double>(schedule.k);
  const double fading = std::max(0.5, 0.6 * std::sqrt(cluster_rows) / (1 + square(pass) / 8));
  return std::max(0.5, 1 - fading / static_cast<double>(schedule.batches_in(pass)));
}

/// Runs of rows are read faster than single ones, but a batch needs many runs to be a fair sample.
std::int64_t run_length(std::int64_t rows, const FitSchedule& schedule) {
  return std::clamp<std::int64_t>(
      rows / schedule.batches / std::max<std::int64_t>(16 * schedule.k, 1024), 1, 256);
}

BatchMemory memory_of(const FitContext& fit) {
  const StateArrays& state = fit.state;
  const double scale = std::ldexp(1.0, std::ilogb(std::max(fit.spread.largest_value, 0x1p-1000)));
  return {fit.space,        state.running,         state.recalls,         state.standings,
          state.pass_terms, state.offsets,         fit.scratch.data_mean, scale,
          1 / scale,        fit.spread.mean_weight};
}

}  // namespace

MiniBatch::MiniBatch(const FitContext& fit, FitState& state, RandomStream random)
    : fit_(fit),
      scratch_(fit.scratch),
      run_(state.run),
      memory_(memory_of(fit)),
      totals_(fit, fit.schedule.k),
      random_(random) {
  fit.arrays.clear(scratch_.scalars);
  if (state.has_batch_memory) return;
  const bool is_seeded = !fit.options.initial_centroids && !fit.schedule.streams;
  clear_offsets();
  fit.arrays.run(StartMemory{memory_, is_seeded ? seed_weight : 0});
  state.has_batch_memory = true;
  run_.batches = 0;
}

void MiniBatch::clear_offsets() const {
  fit_.arrays.clear(memory_.all_offsets, Offsets::kinds * fit_.schedule.k * fit_.space.features);
}

std::int64_t MiniBatch::warm_up() const {
  return run_.iterations == 0 ? fit_.schedule.warm_up_batches : 0;
}

bool MiniBatch::has_next_batch() const {
  return run_.batches < warm_up() + fit_.schedule.batches_in(run_.iterations);
}

void MiniBatch::take_next_batch() {
  const NvtxRange range("tilemeans mini-batch");
  const bool warms_up = run_.batches < warm_up();
  const std::int64_t batch = run_.batches - (warms_up ? 0 : warm_up());
  const std::int64_t batches = fit_.schedule.batches_in(run_.iterations);
  if (!select_batch(batch, random_.child(warms_up ? -1 : run_.iterations))) {
    ++run_.batches;
    return;
  }
  const double worth = 1 / static_cast<double>(warm_up() + batches);
  totals_.assign(memory_.centroids.view(),
                 run_.iterations + static_cast<double>(run_.batches) * worth, worth);

  fit_.ladder.begin_change();
  const std::int64_t rows = fit_.selector.training_rows().total();
  fit_.arrays.run(
      TakeBatch{memory_, totals_.sums(), share_kept(rows, fit_.schedule, run_.iterations), 0});
  add_up_recalls();
  // A split that comes late in a pass would not have paid by its end.
  if (run_.iterations == 0 || 4 * batch < batches)
    revive_starved(1 - static_cast<double>(batch + 1) / static_cast<double>(batches));
  if (run_.batches + 1 == warm_up()) {
    fit_.arrays.run(ClosePass{memory_});
    fit_.arrays.clear(memory_.terms, memory_.centroids.count);
  }
  if (batch + 1 < batches && !fit_.space.spherical)
    fit_.arrays.run(PullCentroids{memory_, scratch_.total_recall});
  fit_.ladder.end_change();
  ++run_.batches;
}

Iteration MiniBatch::end_pass() {
  fit_.ladder.begin_change();
  fit_.arrays.run(ClosePass{memory_});
  const auto [pass, explained] = report_pass();
  fit_.ladder.end_change();

  const double tol = fit_.options.tol;
  run_.converged =
      tol > 0 && run_.iterations > 0 && explained - run_.last_explained <= 100 * tol * pass.inertia;
  run_.last_explained = explained;
  run_.batches = 0;
  return pass;
}

Iteration MiniBatch::take_stream_batch() {
  const NvtxRange range("tilemeans mini-batch");
  fit_.selector.select_for_training();
  fit_.ladder.forget_centroids();
  totals_.assign(memory_.centroids.view(), 0, 1);
  rows_counted_ = fit_.ladder.rows().total();
  const std::span<const Ranked> targets =
      farthest_rows(fit_, memory_.centroids.view(), mark_never_used());

  fit_.ladder.begin_change();
  move_empty_onto(fit_, memory_.centroids, targets);
  if (!targets.empty()) clear_offsets();  // Rows are gathered in their place.
  fit_.arrays.run(TakeBatch{memory_, totals_.sums(), 1, stream_displacement});
  add_up_recalls();
  revive_starved(1);
  const Iteration pass = report_pass().pass;
  fit_.ladder.end_change();
  return pass;
}

/// A split needs a donor that still moves, so in a settled stream such clusters would stay unused.
std::int64_t MiniBatch::mark_never_used() const {
  const MovingCentroids& centroids = memory_.centroids;
  if (static_cast<double>(rows_counted_) <
      KeyForRevival::rows_to_judge * static_cast<double>(centroids.count))
    return 0;
  Limb* const count = &scratch_.scalars->empty_clusters;
  fit_.arrays.run(FindEmpty{totals_.sums(), scratch_.ranking, count, centroids.weights});
  const auto found = static_cast<std::int64_t>(fit_.arrays.read(count));
  fit_.arrays.clear(count);
  return found;
}

bool MiniBatch::select_batch(std::int64_t index, RandomStream random) {
  const FitSchedule& schedule = fit_.schedule;
  const Rows& rows = fit_.selector.training_rows();
  const std::int64_t run = run_length(rows.total(), schedule);
  const Pick batch = dealt_batch(rows, schedule.batches_in(run_.iterations), index, run, random);
  if (batch.total == 0) return false;
  fit_.selector.select(
      batch,
      {.k = schedule.k, .batch_rows = run * ceil_div(rows.total(), schedule.later_batches * run)});
  rows_counted_ += batch.total;
  return true;
}

void MiniBatch::add_up_recalls() const {
  add_up(fit_.arrays, memory_.recalls, memory_.centroids.count, scratch_.partial_recalls,
         scratch_.total_recall);
}

void MiniBatch::revive_starved(double unseen) const {
  Arrays& arrays = fit_.arrays;
  arrays.run(KeyForRevival{memory_, scratch_.total_recall, scratch_.ranking});
  arrays.sort(std::span(scratch_.ranking, memory_.centroids.count));
  arrays.run(JudgeRevivals{memory_, scratch_.ranking, unseen, run_.batches, scratch_.verdicts});
  arrays.run(Revive{memory_, scratch_.ranking, scratch_.verdicts});
}

MiniBatch::PassReport MiniBatch::report_pass() {
  Arrays& arrays = fit_.arrays;
  const std::int64_t k = memory_.centroids.count;
  add_up(arrays, memory_.terms, k, scratch_.partial_terms, &scratch_.scalars->moved);
  arrays.run(CountWeightless{memory_.centroids, &scratch_.scalars->empty_clusters});
  const Scalars scalars = read_scalars(fit_);
  arrays.clear(memory_.terms, k);
  arrays.clear(scratch_.scalars);
  const double inertia = fit_.spread.scatter - scalars.moved.explained;
  return {{.inertia = fit_.spread.derives_inertia ? std::max(0.0, inertia) : 0,
           .shift = scalars.moved.shift,
           .rows_changed = fit_.selector.training_rows().total(),
           .empty_clusters = static_cast<std::int64_t>(scalars.empty_clusters),
           .skipped_share = skipped_share(scalars.counts, std::exchange(rows_counted_, 0), k)},
          scalars.moved.explained};
}

}  // namespace tilemeans::detail
