#include "src/algorithms/training/training.hpp"

#include <algorithm>

#include "src/algorithms/hierarchy/hierarchy.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/algorithms/minibatch/minibatch.hpp"

namespace tilemeans::detail {
namespace {

// Rounds of seeding take a restart's streams from 0 up, so these count down.
constexpr std::int64_t seeding_sample_stream = -1;
constexpr std::int64_t batches_stream = -2;
constexpr std::int64_t trial_stream = -3;

}  // namespace

Training::Training(const FitContext& fit, Checkpointer& checkpointer, FitState& state,
                   std::function<Model()> make_model)
    : fit_(fit),
      call_(fit.call),
      checkpointer_(checkpointer),
      state_(state),
      make_model_(std::move(make_model)),
      refiner_(fit.call, fit.ladder, fit.stage, fit.buffers.refining, fit.recipe) {}

void Training::run() {
  try {
    for (;;) {
      call_.set_restart(state_.restart);
      seed();
      if (is_trial() || (fit_.recipe.parts == 0 && fit_.recipe.batches == 1)) {
        iterate_lloyd();
      } else if (fit_.recipe.batches > 1) {
        iterate_batches();
      }
      if (stopped_ || is_last()) break;
      move_on(judge());
    }
  } catch (const Cancelled&) {
    if (!centroids_are_torn_) checkpointer_.save(state_);
    throw;
  } catch (...) {
    if (!centroids_are_torn_) checkpointer_.salvage(state_);
    throw;
  }
  checkpointer_.save(state_);
  if (state_.best_restart >= 0) choose_winner();
}

void Training::run_stream_batch() {
  seed();
  const double began = call_.seconds();
  Iteration iteration = MiniBatch(fit_, moving(), random()).take_stream_batch();
  end_iteration(iteration, began);
}

bool Training::is_last() const {
  if (!fit_.recipe.refines) return state_.restart + 1 == fit_.recipe.restarts;
  return is_trial() && (state_.best_inertia == 0 || refiner_.is_last_trial(state_.refine));
}

void Training::seed() {
  const std::int64_t k = fit_.recipe.k;
  RunState& run = state_.run;
  if (run.seeds == k) return;
  const double began = call_.seconds();
  const auto until_seeded = [&](auto run_round) {
    while (run.seeds < k) {
      run_round();
      checkpointer_.step_done(state_);
    }
  };

  if (fit_.recipe.parts > 0 && !is_trial()) {
    Hierarchy hierarchy(fit_, random());
    until_seeded([&] { hierarchy.run_round(state_); });
  } else {
    if (is_trial()) {
      if (run.seeds == 0) refiner_.start_trial(state_, random().child(trial_stream));
      fit_.stage.use_for_training();
    } else {
      fit_.stage.use_for_seeding(k, random().child(seeding_sample_stream));
    }
    std::ranges::fill(state_.weights, 0);
    Seeder seeder(
        call_, fit_.ladder, fit_.buffers.seeding,
        is_trial() ? refiner_.seeding(state_.refine) : SeedingMethod{fit_.options.init, k},
        random());
    until_seeded([&] { seeder.run_round(state_.centroids, run); });
    call_.report().seconds.init += call_.seconds() - began;
  }
}

bool Training::has_more_iterations() const {
  const RunState& run = state_.run;
  return run.iterations < fit_.options.max_iter && !run.converged && !run.abandoned && !stopped_;
}

void Training::iterate_lloyd() {
  if (!has_more_iterations()) return;
  fit_.stage.use_for_training();
  Lloyd lloyd(call_, fit_.ladder, fit_.buffers.update, moving(), fit_.spread.total);
  RunState& run = state_.run;
  while (has_more_iterations()) {
    const double began = call_.seconds();
    Iteration iteration = lloyd.iterate(run.iterations, fit_.options.max_iter, centroids_are_torn_);
    run.converged = iteration.shift <= fit_.spread.tolerance;
    run.abandoned = is_trial() && iteration.empty_clusters == 0 &&
                    Refiner::is_hopeless(run, iteration.inertia, lloyd.gain(), state_.best_inertia);
    end_iteration(iteration, began);
  }
}

void Training::iterate_batches() {
  MiniBatch batches(fit_, moving(), random().child(batches_stream));
  RunState& run = state_.run;
  while (has_more_iterations()) {
    const double began = call_.seconds();
    Iteration pass;
    while (run.batches < fit_.recipe.batches) {
      batches.take_next_batch(run, pass);
      if (run.batches < fit_.recipe.batches) checkpointer_.step_done(state_, false);
    }
    batches.end_pass(run, pass);
    end_iteration(pass, began);
  }
}

void Training::end_iteration(Iteration& iteration, double began) {
  ++state_.run.iterations;
  empty_clusters_ = iteration.empty_clusters;
  checkpointer_.step_done(state_);

  iteration.restart = state_.restart;
  iteration.iteration = state_.run.iterations;
  iteration.total_seconds = call_.seconds();
  iteration.seconds = iteration.total_seconds - began;
  iteration.plan = fit_.ladder.plan();
  iteration.model = make_model_;
  call_.for_each_callback([&](Callback& callback) {
    if (callback.on_iteration(iteration) == Verdict::stop) stopped_ = true;
  });
  stopped_ = call_.team.any(stopped_);
}

double Training::inertia_of(const Rows& rows, Centroids centroids) {
  fit_.stage.use_for_labels(rows, centroids.count);
  return label_rows(call_, fit_.ladder, centroids, {.inertia = true});
}

Training::Judgement Training::judge() {
  if (state_.run.abandoned) return {};
  Centroids centroids = moving().view();
  Judgement judgement{.inertia = inertia_of(fit_.stage.training_rows(), centroids)};
  judgement.wins = state_.best_restart < 0 || judgement.inertia < state_.best_inertia;
  if (!judgement.wins || !fit_.recipe.judges_twice) return judgement;

  // The final inertia is that of all rows, and of centroids rounded in the data's own units.
  const std::span judged(fit_.buffers.judged, state_.centroids.size());
  std::ranges::copy(state_.centroids, judged.begin());
  unscale_centroids(judged, call_.rows.type(), call_.rows.scaling());
  scale_centroids(judged, call_.rows.type(), call_.rows.scaling());
  centroids.values = judged.data();
  judgement.overall = inertia_of(call_.rows, centroids);
  if (is_trial()) judgement.wins = judgement.overall < state_.refine.best_overall;
  return judgement;
}

/// Nothing here throws, so a checkpoint sees all of it or none.
void Training::move_on(const Judgement& judgement) {
  if (is_trial()) {
    Refiner::end_trial(state_.refine,
                       judgement.wins ? 1 - judgement.inertia / state_.best_inertia : 0);
  } else if (fit_.recipe.refines) {
    state_.refine.moves = refiner_.first_moves();
  }
  if (!state_.run.converged && !state_.run.abandoned) state_.cut_short_at = fit_.options.max_iter;
  state_.most_iterations = std::max(state_.most_iterations, state_.run.iterations);
  if (judgement.wins) {
    std::ranges::copy(state_.centroids, state_.best_centroids.begin());
    std::ranges::copy(state_.weights, state_.best_weights.begin());
    state_.best_restart = state_.restart;
    state_.best_run = state_.run;
    state_.best_inertia = judgement.inertia;
    state_.refine.best_overall = judgement.overall;
  }
  ++state_.restart;
  state_.run = {};
}

/// The last restart is not recorded as finished, so that a resumed fit can take it further.
void Training::choose_winner() {
  if (judge().wins) {
    state_.last_restart_won = true;
    checkpointer_.save_again(state_);
    return;
  }
  state_.centroids = state_.best_centroids;
  state_.weights = state_.best_weights;
  state_.run = state_.best_run;
  fit_.ladder.forget_centroids();
}

}  // namespace tilemeans::detail
