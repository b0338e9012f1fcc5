#include <tilemeans/fit.hpp>

#include <algorithm>
#include <limits>
#include <string>

#include "src/algorithms/checkpointer.hpp"
#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/algorithms/scanned_rows.hpp"
#include "src/core/statistics.hpp"
#include "src/engine/tuned.hpp"

namespace tilemeans {
namespace detail {
namespace {

/// The data's spread, which scales `tol` and from which callbacks' inertia is derived.
struct Spread {
  Spread(Call& call, const Options& options, const RowFacts& facts) {
    if (options.tol == 0 && options.callbacks.empty()) return;
    mean = column_means(call.host_pass(), facts);
    const Scatter scatter = scatter_about(call.host_pass(), mean);
    const double cells =
        static_cast<double>(call.rows.count()) * static_cast<double>(call.rows.features());
    if (options.tol > 0) tolerance = options.tol * (scatter.unweighted / cells);
    if (!options.callbacks.empty()) total = {mean, scatter.weighted};
  }

  std::vector<double> mean;
  double tolerance = 0;
  TotalScatter total;
};

class Fit {
 public:
  Fit(const Input& input, const Options& options, const Tuning& tuning)
      : options_(options),
        call_(input, options.execution, tuning, options.callbacks),
        scanned_(call_, options),
        job_(scanned_.job),
        ladder_(call_, scanned_.facts, job_, fit_needs(call_.rows, job_, options)),
        spread_(call_, options, scanned_.facts),
        checkpointer_(call_, options, scanned_.description),
        workspace_(with_retries(
            [&] { return HostArray<std::byte>(call_.memory, fit_buffer_bytes(job_, options)); })),
        arena_(workspace_.data()),
        buffers_(arena_, job_, options) {
    const auto size = static_cast<std::size_t>(job_.k * job_.features);
    state_.centroids = {buffers_.centroids, size};
    if (restart_count(options) > 1) state_.best_centroids = {buffers_.best_centroids, size};
  }

  Result run() {
    const bool resumed = checkpointer_.resume(state_);
    if (!resumed && options_.initial_centroids) take_given_centroids();
    const FitStart start{job_.rows, job_.features, job_.k, ladder_.plan(), resumed};
    call_.for_each_callback([&](Callback& callback) { callback.on_start(start); });
    call_.report().seconds.init = call_.seconds();

    try {
      for (;;) {
        call_.set_restart(state_.restart);
        seed();
        iterate();
        if (stopped_ || state_.restart + 1 == restart_count(options_)) break;
        keep_if_best();
        ++state_.restart;
        state_.run = {};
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
    return finish();
  }

 private:
  Centroids centroids() const { return {state_.centroids.data(), job_.k, job_.features}; }
  double largest_value() const {
    return largest_safe_value(job_.features, scanned_.facts.largest_weight);
  }

  void take_given_centroids() {
    read_centroids(options_.initial_centroids.value(), call_.rows.type(), largest_value(),
                   state_.centroids);
    scale_centroids(state_.centroids, call_.rows.type(), call_.rows.scaling());
    check_values({.values = state_.centroids.data(), .count = job_.k}, DataType::float64,
                 job_.features, largest_value(), "standardized centroid", options_.columns);
    state_.run.seeds = job_.k;
  }

  void seed() {
    const double began = call_.seconds();
    Seeder seeder(call_, ladder_, buffers_.seeding, options_.init, job_.k,
                  RandomStream(options_.seed).child(state_.restart));
    while (state_.run.seeds < job_.k) {
      seeder.run_round(state_.centroids, state_.run);
      checkpointer_.step_done(state_);
    }
    call_.report().seconds.init += call_.seconds() - began;
  }

  void iterate() {
    Lloyd lloyd(call_, ladder_, buffers_.lloyd, state_.centroids, spread_.total);
    RunState& run = state_.run;
    while (run.iterations < options_.max_iter && !run.converged && !stopped_) {
      const double began = call_.seconds();
      Iteration iteration = lloyd.iterate(run.iterations, options_.max_iter, centroids_are_torn_);
      ++run.iterations;
      run.converged = iteration.shift <= spread_.tolerance;
      empty_clusters_ = iteration.empty_clusters;
      checkpointer_.step_done(state_);
      tell_callbacks(iteration, began);
    }
  }

  void tell_callbacks(Iteration& iteration, double began) {
    iteration.restart = state_.restart;
    iteration.iteration = state_.run.iterations;
    iteration.total_seconds = call_.seconds();
    iteration.seconds = iteration.total_seconds - began;
    iteration.plan = ladder_.plan();
    iteration.model = [this] { return make_model(); };
    call_.for_each_callback([&](Callback& callback) {
      if (callback.on_iteration(iteration) == Verdict::stop) stopped_ = true;
    });
  }

  void keep_if_best() {
    const double inertia = label_rows(call_, ladder_, centroids(), {.inertia = true});
    if (!state_.run.converged) state_.cut_short_at = options_.max_iter;
    if (state_.best_restart >= 0 && inertia >= state_.best_inertia) return;
    std::ranges::copy(state_.centroids, state_.best_centroids.begin());
    state_.best_restart = state_.restart;
    state_.best_run = state_.run;
    state_.best_inertia = inertia;
  }

  /// The last restart is not recorded as finished, so that a resumed fit can take it further.
  void choose_winner() {
    if (label_rows(call_, ladder_, centroids(), {.inertia = true}) < state_.best_inertia) {
      state_.last_restart_won = true;
      checkpointer_.save_again(state_);
      return;
    }
    state_.centroids = state_.best_centroids;
    state_.run = state_.best_run;
    ladder_.forget_centroids();
  }

  Model make_model() const {
    ModelData data = scanned_.description;
    data.centroids.assign(state_.centroids.begin(), state_.centroids.end());
    if (options_.initial_centroids && state_.run.iterations == 0) {
      read_centroids(*options_.initial_centroids, data.type, largest_value(), data.centroids);
    } else {
      unscale_centroids(data.centroids, data.type, call_.rows.scaling());
    }
    return ModelAccess::make(std::move(data));
  }

  Result finish() {
    call_.memory.counter().add(fit_result_bytes(job_, options_));
    Result result{.model = make_model(),
                  .inertia = std::numeric_limits<double>::quiet_NaN(),
                  .iterations = state_.run.iterations,
                  .converged = state_.run.converged};
    if (options_.labels || options_.inertia || options_.label_sink) {
      // Labels are those of the model's centroids, which are rounded in the data's own units.
      std::ranges::copy(result.model.centroids(), state_.centroids.begin());
      scale_centroids(state_.centroids, call_.rows.type(), call_.rows.scaling());
      if (stores_labels(options_)) result.labels.resize(job_.rows);
      result.cluster_sizes.resize(job_.k);
      result.inertia = label_rows(call_, ladder_, centroids(),
                                  {.labels = result.labels,
                                   .sizes = result.cluster_sizes,
                                   .sink = options_.label_sink ? &options_.label_sink : nullptr,
                                   .inertia = options_.inertia});
      empty_clusters_ = std::ranges::count(result.cluster_sizes, 0);
    }
    ladder_.release();
    if (empty_clusters_ > 0) {
      call_.warn("only " + std::to_string(job_.k - empty_clusters_) +
                 " distinct clusters were found for k = " + std::to_string(job_.k) +
                 "; the data may have fewer distinct rows than k");
    }

    result.report = call_.report();
    result.report.seconds.iterate = result.report.seconds.total - result.report.seconds.init;
    call_.for_each_callback([&](Callback& callback) { callback.on_end(result); });
    return result;
  }

  const Options& options_;
  Call call_;
  ScannedRows scanned_;
  const Job& job_;
  Ladder ladder_;
  Spread spread_;
  Checkpointer checkpointer_;
  HostArray<std::byte> workspace_;
  Arena arena_;
  FitBuffers buffers_;
  FitState state_;
  std::int64_t empty_clusters_ = 0;
  bool stopped_ = false;
  bool centroids_are_torn_ = false;
};

}  // namespace

Result fit(const Input& input, const Options& options, const Tuning& tuning) {
  return at_api_boundary([&] { return Fit(input, options, tuning).run(); });
}

}  // namespace detail

Result fit(const Input& input, const Options& options) { return detail::fit(input, options, {}); }

}  // namespace tilemeans
